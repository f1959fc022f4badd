// `gptc schema`: the table of keys as a JSON Schema.
#pragma once

#include "support/config/Arguments.h"

namespace gptc {

CommandSyntax schemaSyntax();
int runSchema(const Arguments &arguments);

} // namespace gptc
