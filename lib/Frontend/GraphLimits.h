// Rejects text that would exhaust MLIR's parser, whose recursion is unbounded.
#pragma once

#include <string>
#include <string_view>

namespace gptc {

/// Throws `InputError`, naming `file` and the line.
void checkGraphLimits(std::string_view text, const std::string &file);

} // namespace gptc
