// A matrix product for each expert; see `GroupedMatmulShape`.
#pragma once

#include "runtime/cpu/Gemm.h"

namespace gptc::cpu {

template <typename Unit = gemm::Fp32>
std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape) {
  return makeGroupedMatmul(device, shape, gemm::on<Unit>);
}

} // namespace gptc::cpu
