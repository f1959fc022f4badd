// Suggestions for misspelt names.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gptc {

/// "; did you mean 'x'?" for the closest candidate, or "" if none is close. A dotted name is also
/// close to one that differs only in its section.
std::string didYouMean(std::string_view word, const std::vector<std::string> &candidates);

} // namespace gptc
