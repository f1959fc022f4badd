#include "gptc/Planner/Hardware.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"

namespace gptc {
namespace {

constexpr double bytesPerGigabit = 1e9 / 8;

void applyOverrides(const Config &config, Hardware &hardware) {
  const auto flops = [&](TypedKey<double> key, double &rate) {
    if (config.has(key))
      rate = 1e12 * config[key];
  };
  const auto bytes = [&](TypedKey<int64_t> key, double &rate) {
    if (config.has(key))
      rate = static_cast<double>(config[key]);
  };
  flops(keys::hardware::fp32Tflops, hardware.limits.fp32);
  flops(keys::hardware::tf32Tflops, hardware.limits.tf32);
  flops(keys::hardware::halfTflops, hardware.limits.half);
  bytes(keys::hardware::memoryBandwidth, hardware.limits.bandwidth);
  bytes(keys::hardware::linkBandwidth, hardware.link);
  bytes(keys::hardware::hostLinkBandwidth, hardware.hostLink);
  bytes(keys::hardware::hostMemoryBandwidth, hardware.hostMemory);
  if (config.has(keys::target::networkGbps))
    hardware.network = bytesPerGigabit * config[keys::target::networkGbps];
}

/// Describes a custom GPU. Unset keys default to a PCIe 4 card with Ampere's ratios of FLOP rates.
GpuInfo customEntry(const Config &config) {
  for (const KeyName key : KeyNames{keys::hardware::sm, keys::hardware::memory,
                                    keys::hardware::halfTflops, keys::hardware::memoryBandwidth})
    if (!config.has(key))
      throw InputError(
          strFormat("'target.device' is \"{}\", which needs '{}'; set it, or name a known GPU",
                    customGpu, key));
  const double half = 1e12 * config[keys::hardware::halfTflops];
  return {.name = "custom GPU",
          .sm = static_cast<int>(config[keys::hardware::sm]),
          .memoryBytes = 0,
          .limits = {half / 16, half / 2, half, 0},
          .product = "",
          .pcie = 32e9,
          .networkGbps = 100};
}

} // namespace

Hardware describeGpu(const Config &config, const GpuInfo *known, int64_t ranksPerMachine) {
  const GpuInfo gpu = config.is(keys::target::device, customGpu) ? customEntry(config)
                      : known                                    ? *known
                                                                 : referenceGpu();
  if (config.is(keys::target::link, "nvlink") && !gpu.nvlink &&
      !config.has(keys::hardware::linkBandwidth))
    throw InputError(strFormat("'target.link' is \"nvlink\", whose rate on the {} is not known; "
                               "set 'hardware.link_bandwidth', such as \"56GB\"",
                               gpu.name));
  // NVLink implies a server, which has several times a desktop's memory channels.
  Hardware hardware{.gpu = gpu.name,
                    .sm = gpu.sm,
                    .limits = gpu.limits,
                    .link = gpu.nvlink && !config.is(keys::target::link, "pcie") ? gpu.nvlink
                                                                                 : gpu.pcie,
                    .network = bytesPerGigabit * gpu.networkGbps,
                    .hostLink = gpu.pcie,
                    .hostMemory = gpu.nvlink ? 250e9 : 70e9,
                    .ranksPerMachine = ranksPerMachine,
                    .productShare = gpu.productShare};
  applyOverrides(config, hardware);
  return hardware;
}

Hardware describeCpu(const Config &config, int threads, CpuUnit unit, int64_t ranksPerMachine) {
  const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  const int lanes = features.lookup("avx512f") ? 16 : features.lookup("avx") ? 8 : 4;
  constexpr double hertz = 3e9, flopsPerLane = 4, coreBandwidth = 12e9, machineBandwidth = 150e9;
  const double fp32 = threads * lanes * flopsPerLane * hertz;
  Hardware hardware{
      .gpu = "",
      // AMX's peak is 16 times fp32's, but its operands come from the L2 cache.
      .limits = {.fp32 = fp32,
                 .half = fp32 * (unit == CpuUnit::Amx ? 6 : 2),
                 .bandwidth = std::min(threads * coreBandwidth,
                                       machineBandwidth / static_cast<double>(ranksPerMachine))},
      .link = 3e9,
      .network = bytesPerGigabit * 10,
      .ranksPerMachine = ranksPerMachine};
  applyOverrides(config, hardware);
  return hardware;
}

} // namespace gptc
