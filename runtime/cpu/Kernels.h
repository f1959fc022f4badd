// What every generated CPU program includes. For each library kernel NAME that it uses, it also
// includes NAME.h, and in bf16 GemmBf16.h.
#pragma once

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/GemmBlock.h"
#include "runtime/cpu/Rows.h"

namespace gptc::cpu {

/// `Unit` is the one that the program's GEMMs use.
template <typename Unit = gemm::Fp32>
std::unique_ptr<Device> makeDevice(int threads) {
  const bool half = sizeof(typename Unit::Element) < sizeof(float);
  return makeDevice(threads, {vectorLanes, gemm::Fp32::runAtPeak, half ? Unit::runAtPeak : nullptr,
                              Unit::needsPermission});
}

} // namespace gptc::cpu
