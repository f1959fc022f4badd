// Matrix products, as generated source makes them.
#pragma once

#include "runtime/cpu/Gemm.h"

namespace gptc::cpu {

inline std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape) {
  return makeMatmul(device, shape, gemm::multiply);
}

} // namespace gptc::cpu
