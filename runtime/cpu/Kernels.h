// What every generated CPU program includes. For each library kernel NAME that it uses, it also
// includes NAME.h.
#pragma once

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Rows.h"

namespace gptc::cpu {

inline int64_t runFmas(int64_t rounds) {
  constexpr int chains = 12; // Enough to hide the latency of two FMA units.
  volatile float seed = 0.5F;
  const Floats factor = splat(float{seed});
  Floats values[chains];
  for (Floats &value : values)
    value = splat(float{seed});
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Floats &value : values)
      value = value * factor + factor;
  }
  for (const Floats &value : values)
    for (int lane = 0; lane < vectorLanes; ++lane)
      seed = value[lane];
  return rounds * chains * vectorLanes * 2;
}

inline std::unique_ptr<Device> makeDevice(int threads) {
  return makeDevice(threads, vectorLanes, runFmas);
}

} // namespace gptc::cpu
