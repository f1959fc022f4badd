// The sum of each expert's rows.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/ExpertShapes.h"

namespace gptc::cuda {

/// A block takes a strip of one expert's columns. Without a workspace its rows cannot be shared
/// among blocks, so the strip is narrow.
struct GroupedSumArguments {
  static constexpr int threads = 256, stripColumns = 32;

  GroupedSumShape shape;
  int strips;
  const void *values;
  const int32_t *counts;
  float *sums;
};

/// A kernel in which each thread takes `lanes` adjacent columns.
struct GroupedSumEntry {
  int lanes;
  KernelEntry<GroupedSumArguments> entry;
};

/// `narrow` takes one column a thread, and `wide` 16 bytes of values.
std::unique_ptr<Kernel> createGroupedSum(Device &device, const GroupedSumShape &shape,
                                         GroupedSumEntry narrow, GroupedSumEntry wide);

} // namespace gptc::cuda
