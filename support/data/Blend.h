// Which source each position of a weighted blend draws from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace gptc {

/// Follows Megatron's rule: position i goes to the source with the largest share × max(i, 1) −
/// taken, and ties go to the first source. The rule depends on all earlier positions, so the first
/// `period` positions are precomputed in a table.
class Blend {
public:
  static constexpr int64_t period = 1'000'000;
  /// Limited because building the table takes about a millisecond per source.
  static constexpr size_t maxSources = 4096;

  /// A blend that repeats the table's pattern forever.
  static Blend endless(const std::vector<double> &shares);
  /// A blend that draws `sizes[s]` times from each source s, skipping exhausted sources. Draws
  /// beyond the table are taken source by source, and then the whole round repeats.
  static Blend exhaustive(const std::vector<double> &shares, const std::vector<int64_t> &sizes);

  struct Draw {
    size_t source;
    int64_t index; ///< The number of earlier draws from `source`; per round, if exhaustive.
  };
  /// Allocates nothing.
  Draw at(int64_t position) const;

private:
  Blend(const std::vector<double> &shares, const std::vector<int64_t> &sizes, int64_t length);

  std::vector<uint16_t> sources;
  std::vector<int32_t> indices;
  std::vector<int64_t> taken; ///< The number of draws from each source within the table.
  /// If exhaustive, the position at which each source's draws beyond the table end.
  std::vector<int64_t> leftovers;
};

} // namespace gptc
