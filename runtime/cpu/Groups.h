// The contiguous range of rows that each expert owns.
#pragma once

#include "support/base/Error.h"

#include <cstdint>
#include <string>
#include <vector>

namespace gptc::cpu {

class Groups {
public:
  explicit Groups(int64_t experts) : starts(experts + 1) {}

  /// Computes the ranges from the experts' row counts. Throws `RunError` if a count is negative or
  /// the counts add up to more than `rows`.
  void locate(const int32_t *counts, int64_t rows) {
    for (size_t expert = 0; expert + 1 < starts.size(); ++expert) {
      if (counts[expert] < 0)
        throw RunError("expert " + std::to_string(expert) + " has " +
                       std::to_string(counts[expert]) + " rows");
      starts[expert + 1] = starts[expert] + counts[expert];
    }
    if (starts.back() > rows)
      throw RunError("the experts' counts add up to " + std::to_string(starts.back()) +
                     " rows, but there are " + std::to_string(rows));
  }

  int64_t first(int64_t expert) const { return starts[expert]; }
  int64_t end(int64_t expert) const { return starts[expert + 1]; }

private:
  std::vector<int64_t> starts;
};

} // namespace gptc::cpu
