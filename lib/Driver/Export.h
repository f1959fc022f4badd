// `gptc export`.
#pragma once

#include "support/config/Arguments.h"

namespace gptc {

CommandSyntax exportSyntax();
/// Returns the exit status. Throws `InputError` and `RunError`.
int runExport(const Arguments &arguments);

} // namespace gptc
