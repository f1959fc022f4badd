// The GPUs that `target.device` can name, with their makers' nominal figures.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace gptc {

struct GpuInfo {
  const char *name;
  int sm; ///< Compute capability: 90 for 9.0.
  int64_t memoryBytes;
  double fp32Flops; ///< Peak, without tensor cores.
};

std::span<const GpuInfo> knownGpus();

/// Null for an unknown name.
const GpuInfo *findGpu(std::string_view name);

} // namespace gptc
