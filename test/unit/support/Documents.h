// Makes the input of a document mask, for the attention tests of both targets.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace gptc {

/// A document starts with each sequence, and at each of `firstRows`, which count across sequences.
inline std::vector<int32_t> documentStarts(int64_t sequences, int64_t length,
                                           const std::vector<int> &firstRows) {
  std::vector<int32_t> starts;
  for (int64_t row = 0; row < sequences * length; ++row) {
    const auto position = static_cast<int32_t>(row % length);
    const bool first = position == 0 || std::ranges::find(firstRows, row) != firstRows.end();
    starts.push_back(first ? position : starts.back());
  }
  return starts;
}

} // namespace gptc
