// `gptc data`
#pragma once

#include "support/config/Arguments.h"
#include "support/config/Config.h"

namespace gptc {

CommandSyntax dataSyntax();
/// `config` has its vocabulary and its data's format resolved.
void showData(const Config &config, const Arguments &arguments);

} // namespace gptc
