// The sum of each expert's rows.
#pragma once

#include "runtime/core/Program.h"
#include "runtime/cuda/Entry.h"
#include "support/contract/ExpertShapes.h"

namespace gptc::cuda {

/// A block sums all of one expert's rows over a strip of columns. With no workspace for partial
/// sums, the rows cannot be split among blocks, so the strip is narrow to give more blocks.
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

/// In `narrow` each thread loads one column; in `wide` each thread loads 16 bytes of columns.
std::unique_ptr<Kernel> createGroupedSum(Device &device, const GroupedSumShape &shape,
                                         GroupedSumEntry narrow, GroupedSumEntry wide);

} // namespace gptc::cuda
