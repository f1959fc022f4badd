// A matrix product for each expert; see `GroupedMatmulShape`.
#pragma once

#include "runtime/cpu/Gemm.h"

#include <cassert>

namespace gptc::cpu {

inline std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape) {
  return makeGroupedMatmul(device, shape, gemm::multiply);
}

/// The CPU does not need `Form` at compile time. This overload matches CUDA's, which does.
template <GroupedMatmulShape::Form Form>
std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape) {
  assert(shape.form == Form);
  return makeGroupedMatmul(device, shape);
}

} // namespace gptc::cpu
