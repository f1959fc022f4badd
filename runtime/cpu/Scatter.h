// The gradient of an embedding: rows added into a table.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/KernelShapes.h"

namespace gptc::cpu {

/// Running it throws `RunError` if an id is outside the table.
std::unique_ptr<Kernel> makeScatter(Device &device, const ScatterShape &shape);

} // namespace gptc::cpu
