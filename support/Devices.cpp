// The table of GPUs.
#include "support/Devices.h"

#include <algorithm>

namespace gptc {

std::span<const GpuInfo> knownGpus() {
  constexpr int64_t gib = int64_t{1} << 30;
  // clang-format off
  static constexpr GpuInfo gpus[] = {
      {"v100-16gb", 70, 16 * gib, {15.7e12, 15.7e12, 125e12, 0.9e12}, "Tesla V100-SXM2-16GB",
       150e9, 16e9, 100},
      {"v100-32gb", 70, 32 * gib, {15.7e12, 15.7e12, 125e12, 0.9e12}, "Tesla V100-SXM2-32GB",
       150e9, 16e9, 100},
      {"t4", 75, 15 * gib, {8.1e12, 8.1e12, 65e12, 0.32e12}, "Tesla T4",
       0, 16e9, 100},
      {"a100-40gb", 80, 40 * gib, {19.5e12, 156e12, 312e12, 1.555e12}, "NVIDIA A100-SXM4-40GB",
       300e9, 32e9, 1600},
      {"a100-80gb", 80, 80 * gib, {19.5e12, 156e12, 312e12, 2.039e12}, "NVIDIA A100-SXM4-80GB",
       300e9, 32e9, 1600},
      {"rtx-3090", 86, 24 * gib, {35.6e12, 35.6e12, 71e12, 0.936e12}, "NVIDIA GeForce RTX 3090",
       0, 32e9, 10},
      {"rtx-4090", 89, 24 * gib, {82.6e12, 82.6e12, 165e12, 1.008e12}, "NVIDIA GeForce RTX 4090",
       0, 32e9, 10},
      {"h100-pcie", 90, 80 * gib, {51e12, 378e12, 756e12, 2e12}, "NVIDIA H100 PCIe",
       0, 64e9, 400},
      {"h100-sxm", 90, 80 * gib, {67e12, 495e12, 989e12, 3.35e12}, "NVIDIA H100 80GB HBM3",
       450e9, 64e9, 3200},
      {"h200", 90, 140 * gib, {67e12, 495e12, 989e12, 4.8e12}, "NVIDIA H200",
       450e9, 64e9, 3200},
      {"b200", 100, 179 * gib, {75e12, 1125e12, 2250e12, 7.7e12}, "NVIDIA B200",
       900e9, 64e9, 3200},
      {"rtx-5090", 120, 32 * gib, {105e12, 105e12, 210e12, 1.792e12}, "NVIDIA GeForce RTX 5090",
       0, 64e9, 10},
  };
  // clang-format on
  return gpus;
}

const GpuInfo *findGpu(std::string_view name) {
  const std::span<const GpuInfo> gpus = knownGpus();
  const auto gpu = std::ranges::find_if(
      gpus, [&](const GpuInfo &gpu) { return name == gpu.name || name == gpu.product; });
  return gpu == gpus.end() ? nullptr : &*gpu;
}

} // namespace gptc
