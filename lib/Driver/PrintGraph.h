// The graphs that `gptc compile --emit` writes.
#pragma once

#include "support/config/Config.h"

namespace gptc {

inline constexpr const char *graphForms[] = {"mlir", "objective", "optimizer", "step"};

/// One of `graphForms`, with a blank seal, from which gptc can later tell whether it was edited.
std::string printGraph(const Config &config, const std::string &form);

} // namespace gptc
