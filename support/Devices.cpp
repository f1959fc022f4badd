// The table of GPUs.
#include "support/Devices.h"

#include <algorithm>

namespace gptc {

std::span<const GpuInfo> knownGpus() {
  constexpr int64_t gib = int64_t{1} << 30;
  static constexpr GpuInfo gpus[] = {
      {"v100-16gb", 70, 16 * gib, 15.7e12}, {"v100-32gb", 70, 32 * gib, 15.7e12},
      {"t4", 75, 15 * gib, 8.1e12},         {"a100-40gb", 80, 40 * gib, 19.5e12},
      {"a100-80gb", 80, 80 * gib, 19.5e12}, {"rtx-3090", 86, 24 * gib, 35.6e12},
      {"rtx-4090", 89, 24 * gib, 82.6e12},  {"h100-pcie", 90, 80 * gib, 51e12},
      {"h100-sxm", 90, 80 * gib, 67e12},    {"h200", 90, 140 * gib, 67e12},
      {"b200", 100, 179 * gib, 75e12},      {"rtx-5090", 120, 32 * gib, 104.8e12},
  };
  return gpus;
}

const GpuInfo *findGpu(std::string_view name) {
  const std::span<const GpuInfo> gpus = knownGpus();
  const auto gpu = std::ranges::find(gpus, name, &GpuInfo::name);
  return gpu == gpus.end() ? nullptr : &*gpu;
}

} // namespace gptc
