// The table of GPUs.
#include "support/contract/Devices.h"

#include <algorithm>

namespace gptc {

std::span<const GpuInfo> knownGpus() {
  constexpr auto gib = [](double count) { return static_cast<int64_t>(count * 1024) << 20; };
  // clang-format off
  static constexpr GpuInfo gpus[] = {
      {"v100-16gb", 70, gib(15.7), {15.7e12, 15.7e12, 125e12, 0.9e12}, "Tesla V100-SXM2-16GB",
       150e9, 16e9, 100, 0.70},
      {"v100-32gb", 70, gib(31.7), {15.7e12, 15.7e12, 125e12, 0.9e12}, "Tesla V100-SXM2-32GB",
       150e9, 16e9, 100, 0.70},
      {"t4", 75, gib(14.5), {8.1e12, 8.1e12, 65e12, 0.32e12}, "Tesla T4",
       0, 16e9, 100, 0.40},
      {"a100-40gb", 80, gib(39.3), {19.5e12, 156e12, 312e12, 1.555e12}, "NVIDIA A100-SXM4-40GB",
       300e9, 32e9, 1600, 0.80},
      {"a100-80gb", 80, gib(79.1), {19.5e12, 156e12, 312e12, 2.039e12}, "NVIDIA A100-SXM4-80GB",
       300e9, 32e9, 1600, 0.80},
      {"a10g", 86, gib(21.9), {35e12, 35e12, 70e12, 0.6e12}, "NVIDIA A10G",
       0, 32e9, 100, 0.85},
      {"rtx-3060", 86, gib(11.6), {12.7e12, 12.7e12, 25.5e12, 0.36e12}, "NVIDIA GeForce RTX 3060",
       0, 32e9, 10, 0.85},
      {"rtx-3090", 86, gib(23.5), {35.6e12, 35.6e12, 71e12, 0.936e12}, "NVIDIA GeForce RTX 3090",
       0, 32e9, 10, 0.85},
      {"rtx-a6000", 86, gib(47.4), {38.7e12, 77.4e12, 155e12, 0.768e12}, "NVIDIA RTX A6000",
       0, 32e9, 10, 0.70},
      {"l4", 89, gib(21.9), {30.3e12, 60e12, 121e12, 0.3e12}, "NVIDIA L4",
       0, 32e9, 100, 0.45},
      {"l40s", 89, gib(44.3), {91.6e12, 183e12, 362e12, 0.864e12}, "NVIDIA L40S",
       0, 32e9, 100, 0.55},
      {"rtx-4090", 89, gib(23.5), {82.6e12, 82.6e12, 165e12, 1.008e12}, "NVIDIA GeForce RTX 4090",
       0, 32e9, 10, 0.85},
      {"h100-pcie", 90, gib(79.1), {51e12, 378e12, 756e12, 2e12}, "NVIDIA H100 PCIe",
       0, 64e9, 400, 0.55},
      {"h100-nvl", 90, gib(93.0), {60e12, 417e12, 835e12, 3.9e12}, "NVIDIA H100 NVL",
       0, 64e9, 400, 0.55},
      {"h100-sxm", 90, gib(79.1), {67e12, 495e12, 989e12, 3.35e12}, "NVIDIA H100 80GB HBM3",
       450e9, 64e9, 3200, 0.64},
      {"h200", 90, gib(139.7), {67e12, 495e12, 989e12, 4.8e12}, "NVIDIA H200",
       450e9, 64e9, 3200, 0.64},
      {"b200", 100, gib(178.3), {75e12, 1125e12, 2250e12, 7.7e12}, "NVIDIA B200",
       900e9, 64e9, 3200, 0.60},
      {"rtx-5090", 120, gib(31.3), {105e12, 105e12, 210e12, 1.792e12}, "NVIDIA GeForce RTX 5090",
       0, 64e9, 10, 0.85},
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
