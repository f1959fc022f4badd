// Matrix products, on oneDNN.
#pragma once

#include "runtime/train/Program.h"
#include "support/KernelShapes.h"

namespace gptc::cpu {

std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape);

} // namespace gptc::cpu
