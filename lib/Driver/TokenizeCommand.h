// `gptc tokenize`.
#pragma once

#include "support/config/Arguments.h"

namespace gptc {

CommandSyntax tokenizeSyntax();
/// Returns the exit status, or throws.
int runTokenize(const Arguments &arguments);

} // namespace gptc
