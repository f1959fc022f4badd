// `gptc check`: trains a shrunken copy of a model on its target and on the unoptimized CPU path.
#pragma once

#include "support/config/Config.h"

#include <ostream>

namespace gptc {

/// Returns a model with the same family, head size, dropout and precision that trains very quickly.
/// It has no data yet, and reads no weights.
Config shrink(const Config &requested);

/// Prints the target's choices and the largest errors. Returns whether they are acceptable.
bool checkAgainstCpu(Config shrunken, std::ostream &out);

} // namespace gptc
