// The kernels of a mixture of experts, but for the products. support/contract/ExpertShapes.h gives
// their operands.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/ExpertShapes.h"

namespace gptc::cpu {

std::unique_ptr<Kernel> makeSort(Device &device, const SortShape &shape);

/// Running it throws `RunError` unless the counts add up to the rows.
std::unique_ptr<Kernel> makeGroupedSum(Device &device, const GroupedSumShape &shape);

} // namespace gptc::cpu
