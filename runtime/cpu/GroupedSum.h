// Sums each expert's rows; see `GroupedSumShape`.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/ExpertShapes.h"

namespace gptc::cpu {

/// Running it throws `RunError` if a count is negative, or the counts exceed the rows.
std::unique_ptr<Kernel> makeGroupedSum(Device &device, const GroupedSumShape &shape);

} // namespace gptc::cpu
