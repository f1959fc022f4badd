// Tabulates the greedy rule once, so that any position costs the same.
#include "support/data/Blend.h"

#include <algorithm>
#include <cassert>
#include <limits>
#include <numeric>

namespace gptc {

Blend::Blend(const std::vector<double> &shares, const std::vector<int64_t> &sizes, int64_t length)
    : sources(length), indices(length), taken(shares.size()) {
  assert(shares.size() <= maxSources && shares.size() == sizes.size());
  for (int64_t position = 0; position < length; ++position) {
    const auto elapsed = static_cast<double>(std::max<int64_t>(position, 1));
    size_t chosen = 0;
    double largest = std::numeric_limits<double>::lowest();
    for (size_t source = 0; source < shares.size(); ++source) {
      // Volatile, since a fused multiply-add would break ties differently on some machines.
      const volatile double due = shares[source] * elapsed;
      const double behind = due - static_cast<double>(taken[source]);
      if (behind > largest && taken[source] < sizes[source]) {
        largest = behind;
        chosen = source;
      }
    }
    sources[position] = static_cast<uint16_t>(chosen);
    indices[position] = static_cast<int32_t>(taken[chosen]++);
  }
}

Blend Blend::endless(const std::vector<double> &shares) {
  return {shares, std::vector(shares.size(), period), shares.size() == 1 ? 1 : period};
}

Blend Blend::exhaustive(const std::vector<double> &shares, const std::vector<int64_t> &sizes) {
  const int64_t total = std::reduce(sizes.begin(), sizes.end());
  Blend blend(shares, sizes, shares.size() == 1 ? 0 : std::min(total, period));
  int64_t end = std::ssize(blend.sources);
  for (size_t source = 0; source < sizes.size(); ++source)
    blend.leftovers.push_back(end += sizes[source] - blend.taken[source]);
  return blend;
}

Blend::Draw Blend::at(int64_t position) const {
  const int64_t length = std::ssize(sources);
  if (leftovers.empty()) {
    const size_t source = sources[position % length];
    return {source, position / length * taken[source] + indices[position % length]};
  }
  position %= leftovers.back();
  if (position < length)
    return {sources[position], indices[position]};
  const size_t source = std::ranges::upper_bound(leftovers, position) - leftovers.begin();
  return {source, taken[source] + position - (source == 0 ? length : leftovers[source - 1])};
}

} // namespace gptc
