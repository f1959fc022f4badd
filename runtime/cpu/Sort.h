// Sorts the tokens' routing choices by expert; see `SortShape`.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/ExpertShapes.h"

namespace gptc::cpu {

std::unique_ptr<Kernel> makeSort(Device &device, const SortShape &shape);

} // namespace gptc::cpu
