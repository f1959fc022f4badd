// A set of data in words, for the banner.
#pragma once

#include "support/data/Dataset.h"

namespace gptc {

/// A line for the whole set; then, if it is a list, one for each of its first few sources. `drawn`
/// samples will be trained on, from which follow the passes over each source of a blend.
std::vector<std::string> summarize(const Dataset &dataset, int64_t sequence,
                                   std::optional<int64_t> drawn = {});

} // namespace gptc
