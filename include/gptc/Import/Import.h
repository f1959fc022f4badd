// `gptc import`: another trainer's settings as a configuration.
#pragma once

#include "support/config/Arguments.h"

namespace gptc {

CommandSyntax importSyntax();
/// Prints the configuration, and reports on standard error the settings that it leaves out.
int runImport(const Arguments &arguments);

} // namespace gptc
