// Expands NF4 weights; see `DequantizeShape`.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/Nf4.h"

namespace gptc::cpu {

std::unique_ptr<Kernel> makeDequantize(Device &device, const DequantizeShape &shape);

} // namespace gptc::cpu
