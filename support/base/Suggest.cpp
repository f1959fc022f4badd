// Finds the nearest name by edit distance.
#include "support/base/Suggest.h"

#include "support/base/Format.h"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace gptc {

size_t editDistance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector<size_t> older(b.size() + 1), old(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j))
        row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

static std::string_view withoutSection(std::string_view name) {
  return name.substr(name.find('.') + 1); // npos + 1 keeps a name that has no section.
}

std::string didYouMean(std::string_view word, const std::vector<std::string> &candidates) {
  constexpr size_t longestName = 256;
  if (word.size() > longestName)
    return "";
  // The edit budget ignores the section's length, or all keys of a section would count as close.
  const size_t allowed = std::max<size_t>(2, withoutSection(word).size() / 3);
  const std::string *best = nullptr;
  std::pair<size_t, size_t> bestDistance{allowed + 1, 0};
  for (const std::string &candidate : candidates) {
    size_t edits = editDistance(word, candidate), distance = edits;
    if (withoutSection(word) == withoutSection(candidate))
      distance = std::min<size_t>(distance, 1);
    else if (word.size() > 3 && (candidate.starts_with(word) || word.starts_with(candidate)))
      distance = std::min(distance, allowed);
    // Among candidates that start with `word`, prefer the first listed to the shortest.
    if (distance < edits && candidate.starts_with(word))
      edits = distance + 1;
    if (std::pair(distance, edits) < bestDistance && distance < word.size()) {
      best = &candidate;
      bestDistance = {distance, edits};
    }
  }
  return best ? strFormat("; did you mean '{}'?", *best) : "";
}

std::string nearest(int64_t value, int64_t most, const std::function<bool(int64_t)> &works) {
  std::vector<std::string> found;
  for (const int64_t step : {-1, 1}) {
    for (int64_t candidate = step < 0 ? std::min(value - 1, most) : value + 1;
         candidate >= 1 && candidate <= most; candidate += step) {
      if (works(candidate)) {
        found.push_back(std::to_string(candidate));
        break;
      }
    }
  }
  return join(found, " or ");
}

} // namespace gptc
