// `gptc doctor`: what this machine can build and run.
#pragma once

#include "support/config/Arguments.h"

namespace gptc {

CommandSyntax doctorSyntax();
/// The status is 1 if no target can train here.
int runDoctor(const Arguments &arguments);

} // namespace gptc
