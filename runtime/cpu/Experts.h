// The kernels of a mixture of experts, but for the products. support/ExpertShapes.h gives their
// operands.
#pragma once

#include "runtime/train/Program.h"
#include "support/ExpertShapes.h"

namespace gptc::cpu {

std::unique_ptr<Kernel> makeSort(Device &device, const SortShape &shape);

/// Running it throws `RunError` unless the counts add up to the rows.
std::unique_ptr<Kernel> makeGroupedSum(Device &device, const GroupedSumShape &shape);

} // namespace gptc::cpu
