// All that a generated CPU program includes.
#pragma once

#include "runtime/cpu/Attention.h"
#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Matmul.h"
#include "runtime/cpu/Rows.h"
#include "runtime/cpu/Scatter.h"

namespace gptc::cpu {

inline std::unique_ptr<Device> makeDevice(int threads) { return makeDevice(threads, vectorLanes); }

} // namespace gptc::cpu
