// Keeps from MLIR's parser, which recurses freely, the texts that would exhaust it.
#pragma once

#include <string>
#include <string_view>

namespace gptc {

/// Throws `InputError`, naming `file` and the line.
void checkGraphLimits(std::string_view text, const std::string &file);

} // namespace gptc
