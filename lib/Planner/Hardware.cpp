#include "gptc/Planner/Hardware.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"

namespace gptc {
namespace {

constexpr double bytesPerGigabit = 1e9 / 8;

void applyOverrides(const Config &config, Hardware &hardware) {
  const auto flops = [&](const char *key, double &rate) {
    if (config.has(key))
      rate = 1e12 * config.number(key);
  };
  const auto bytes = [&](const char *key, double &rate) {
    if (config.has(key))
      rate = static_cast<double>(config.integer(key));
  };
  flops("hardware.fp32_tflops", hardware.limits.fp32);
  flops("hardware.tf32_tflops", hardware.limits.tf32);
  flops("hardware.half_tflops", hardware.limits.half);
  bytes("hardware.memory_bandwidth", hardware.limits.bandwidth);
  bytes("hardware.link_bandwidth", hardware.link);
  bytes("hardware.host_link_bandwidth", hardware.hostLink);
  bytes("hardware.host_memory_bandwidth", hardware.hostMemory);
  if (config.has("target.network_gbps"))
    hardware.network = bytesPerGigabit * config.number("target.network_gbps");
}

/// What the keys leave out is as on a PCIe 4 card of Ampere's proportions.
GpuInfo customEntry(const Config &config) {
  for (const char *key :
       {"hardware.sm", "hardware.memory", "hardware.half_tflops", "hardware.memory_bandwidth"})
    if (!config.has(key))
      throw InputError(concat("'target.device' is \"", customGpu, "\", which needs '", key,
                              "'; set it, or name a known GPU"));
  const double half = 1e12 * config.number("hardware.half_tflops");
  return {.name = "custom GPU",
          .sm = static_cast<int>(config.integer("hardware.sm")),
          .memoryBytes = 0,
          .limits = {half / 16, half / 2, half, 0},
          .product = "",
          .pcie = 32e9,
          .networkGbps = 100};
}

} // namespace

Hardware describeGpu(const Config &config, const GpuInfo *known, int64_t ranksPerMachine) {
  const GpuInfo gpu = config.is("target.device", customGpu) ? customEntry(config)
                      : known                               ? *known
                                                            : referenceGpu();
  if (config.is("target.link", "nvlink") && !gpu.nvlink && !config.has("hardware.link_bandwidth"))
    throw InputError(concat("'target.link' is \"nvlink\", whose rate on the ", gpu.name,
                            " is not known; set 'hardware.link_bandwidth', such as \"56GB\""));
  // NVLink comes in servers, which have several times a desktop's memory channels.
  Hardware hardware{.gpu = gpu.name,
                    .sm = gpu.sm,
                    .limits = gpu.limits,
                    .link = gpu.nvlink && !config.is("target.link", "pcie") ? gpu.nvlink : gpu.pcie,
                    .network = bytesPerGigabit * gpu.networkGbps,
                    .hostLink = gpu.pcie,
                    .hostMemory = gpu.nvlink ? 250e9 : 70e9,
                    .ranksPerMachine = ranksPerMachine,
                    .productShare = gpu.productShare};
  applyOverrides(config, hardware);
  return hardware;
}

Hardware describeCpu(const Config &config, int threads, int64_t ranksPerMachine) {
  const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  const int lanes = features.lookup("avx512f") ? 16 : features.lookup("avx") ? 8 : 4;
  constexpr double hertz = 3e9, flopsPerLane = 4, coreBandwidth = 12e9, machineBandwidth = 150e9;
  Hardware hardware{
      .gpu = "",
      .limits = {.fp32 = threads * lanes * flopsPerLane * hertz,
                 .bandwidth = std::min(threads * coreBandwidth,
                                       machineBandwidth / static_cast<double>(ranksPerMachine))},
      .link = 3e9,
      .network = bytesPerGigabit * 10,
      .ranksPerMachine = ranksPerMachine};
  applyOverrides(config, hardware);
  return hardware;
}

} // namespace gptc
