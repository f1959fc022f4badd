// The kernels of a mixture of experts. support/ExpertShapes.h gives their operands.
#pragma once

#include "runtime/train/Program.h"
#include "support/ExpertShapes.h"

#include <cassert>

namespace gptc::cpu {

std::unique_ptr<Kernel> makeSort(Device &device, const SortShape &shape);

// Running either of these throws `RunError` unless the counts add up to the rows.
std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape);
std::unique_ptr<Kernel> makeGroupedSum(Device &device, const GroupedSumShape &shape);

/// As generated source spells it, since CUDA needs the form at compile time.
template <GroupedMatmulShape::Form Form>
std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape) {
  assert(shape.form == Form);
  return makeGroupedMatmul(device, shape);
}

} // namespace gptc::cpu
