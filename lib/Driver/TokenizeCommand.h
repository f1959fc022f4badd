// `gptc tokenize`.
#pragma once

#include <span>
#include <string>

namespace gptc {

/// `words` follow the command's name. Returns the exit status, or throws.
int runTokenize(std::span<const std::string> words);

} // namespace gptc
