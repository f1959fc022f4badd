// Matrix products, as generated source makes them.
#pragma once

#include "runtime/cpu/Product.h"

namespace gptc::cpu {

inline std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape) {
  return makeMatmul(device, shape, product::multiply);
}

} // namespace gptc::cpu
