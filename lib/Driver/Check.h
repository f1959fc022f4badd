// `gptc check`: trains a shrunken copy of a model on its target and on the unoptimized CPU path.
#pragma once

#include "support/config/Config.h"

#include <ostream>

namespace gptc {

/// Takes the result of `shrink`. Prints the target's choices and the largest errors, and returns
/// whether they are acceptable.
bool checkAgainstCpu(Config shrunken, std::ostream &out);

} // namespace gptc
