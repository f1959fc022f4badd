// Which source each position of a weighted blend draws from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace gptc {

/// Megatron's rule: position i goes to the source with the largest share × max(i, 1) − taken, and
/// to the first of equals. That needs all earlier positions, so a table holds the first `period`.
class Blend {
public:
  static constexpr int64_t period = 1'000'000;
  /// The table takes a millisecond for each source.
  static constexpr size_t mostSources = 4096;

  /// After the table, the same pattern repeats.
  static Blend endless(const std::vector<double> &shares);
  /// Draws `sizes[s]` times from each source s, passing over those that are used up. After the
  /// table comes what is left, source by source, and then everything repeats.
  static Blend exhaustive(const std::vector<double> &shares, const std::vector<int64_t> &sizes);

  struct Draw {
    size_t source;
    int64_t index; ///< The earlier draws from that source; if exhaustive, in this round.
  };
  /// Allocates nothing.
  Draw at(int64_t position) const;

private:
  Blend(const std::vector<double> &shares, const std::vector<int64_t> &sizes, int64_t length);

  std::vector<uint16_t> sources;
  std::vector<int32_t> indices;
  std::vector<int64_t> taken;     ///< From each source, in the table.
  std::vector<int64_t> leftovers; ///< If exhaustive, the position at which each source's end.
};

} // namespace gptc
