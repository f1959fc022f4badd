// Matrix products, as generated source makes them.
#pragma once

#include "runtime/cpu/Product.h"

#include <cassert>

namespace gptc::cpu {

inline std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape) {
  return makeMatmul(device, shape, product::multiply);
}

inline std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape) {
  return makeGroupedMatmul(device, shape, product::multiply);
}

/// CUDA needs the form at compile time.
template <GroupedMatmulShape::Form Form>
std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape) {
  assert(shape.form == Form);
  return makeGroupedMatmul(device, shape);
}

} // namespace gptc::cpu
