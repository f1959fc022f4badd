// The factory that generated source calls to make a GEMM kernel.
#pragma once

#include "runtime/cpu/Gemm.h"

namespace gptc::cpu {

template <typename Unit = gemm::Fp32>
std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape) {
  return makeMatmul(device, shape, gemm::on<Unit>);
}

} // namespace gptc::cpu
