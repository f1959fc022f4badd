// `gptc sample` and `gptc eval`.
#pragma once

#include "support/config/Arguments.h"

namespace gptc {

// Both commands replace this process with the compiled program, or throw.
int runSample(const Arguments &arguments);
int runChat(const Arguments &arguments);
int runEval(const Arguments &arguments);

} // namespace gptc
