// Suggestions for misspelt names.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gptc {

/// Insertions, deletions, replacements and swaps of neighbours each count once; case is free.
size_t editDistance(std::string_view a, std::string_view b);

/// "; did you mean 'x'?" for the closest candidate, or "" if none is close. A dotted name is also
/// close to one that differs only in its section.
std::string didYouMean(std::string_view word, const std::vector<std::string> &candidates);

/// "2 or 4": the closest on each side of `value`, from 1 to `most`, that `works`. Empty if none
/// does.
std::string nearest(int64_t value, int64_t most, const std::function<bool(int64_t)> &works);

} // namespace gptc
