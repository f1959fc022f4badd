// Suggestions for misspelt names.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gptc {

/// The Damerau-Levenshtein distance, ignoring case: each insertion, deletion, replacement or swap
/// of adjacent characters costs 1.
size_t editDistance(std::string_view a, std::string_view b);

/// "; did you mean 'x'?" for the closest candidate, or "" if none is close. A dotted name is also
/// close to one that differs only in its section.
std::string didYouMean(std::string_view word, const std::vector<std::string> &candidates);

/// Finds the closest number below `value` and the closest above it, within [1, `most`], for which
/// `works` holds. Returns them as "2 or 4", or "" if there is neither.
std::string nearest(int64_t value, int64_t most, const std::function<bool(int64_t)> &works);

} // namespace gptc
