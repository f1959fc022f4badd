// Adds up the records in which the parts of a launch have left their sums; see `RowSum`.
#pragma once

#include "support/contract/KernelShapes.h"

#include <span>
#include <vector>

namespace gptc::cpu {

class Threads;

class RowSums {
public:
  explicit RowSums(std::span<const RowSum> sums);

  int64_t recordFloats() const { return floats; }

  /// Stores or adds each sum's total to its output. It overwrites the first record.
  void finish(Threads &threads, float *records, int64_t count, void *const *outputs) const;

private:
  std::vector<RowSum> sums;
  int64_t floats;
};

} // namespace gptc::cpu
