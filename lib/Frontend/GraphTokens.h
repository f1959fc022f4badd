// Just enough of MLIR's lexer to look at a graph's text before it is parsed.
#pragma once

#include <string_view>

namespace gptc {

/// Returns the first token: a name with its sigil, a string, a comment, an arrow or one character.
std::string_view firstToken(std::string_view text);

} // namespace gptc
