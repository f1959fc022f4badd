// The device code of a grouped sum. A block's threads form teams that each span the strip of
// columns. The teams take rows round-robin, and their partial sums are then added in a fixed order.
#pragma once

#include "runtime/cuda/GroupedSum.h"
#include "runtime/cuda/Groups.h"

#include <cassert>

namespace gptc::cuda {

template <typename T, int Lanes>
__global__ void __launch_bounds__(GroupedSumArguments::threads)
    addGroup(GroupedSumArguments arguments) {
  constexpr int width = GroupedSumArguments::stripColumns, members = width / Lanes;
  constexpr int teams = GroupedSumArguments::threads / members;
  const GroupedSumShape &shape = arguments.shape;
  const GroupRows rows = rowsOfExpert(arguments.counts, blockIdx.x / arguments.strips);
  const int64_t firstColumn = int64_t{blockIdx.x % arguments.strips} * width;

  Vector<float, Lanes> own{};
  if (const int64_t column = firstColumn + threadIdx.x % members * Lanes; column < shape.columns) {
    const T *values = static_cast<const T *>(arguments.values) + column;
    GPTC_UNROLL_BY(8)
    for (int row = threadIdx.x / members; row < rows.count; row += teams)
      own = own + loadVector<Lanes>(values + (rows.first + row) * shape.stride);
  }
  auto *ofTeams = sharedMemory<float>();
  storeShared(ofTeams + threadIdx.x * Lanes, own);
  syncBlock();

  const int64_t column = firstColumn + threadIdx.x;
  if (threadIdx.x >= width || column >= shape.columns)
    return;
  float total = 0;
  GPTC_UNROLL_BY(8)
  for (int team = 0; team < teams; ++team)
    total += ofTeams[team * width + threadIdx.x];
  float *sum = arguments.sums + rows.expert * shape.columns + column;
  storeGlobal(sum, shape.accumulate ? loadScalar(sum) + total : total);
}

template <typename T = float>
std::unique_ptr<Kernel> makeGroupedSum(Device &device, const GroupedSumShape &shape) {
  assert(shape.type == elementTypeOf<T>);
  constexpr int lanes = 16 / sizeof(T);
  return createGroupedSum(device, shape, {1, kernelEntry<addGroup<T, 1>>()},
                          {lanes, kernelEntry<addGroup<T, lanes>>()});
}

} // namespace gptc::cuda
