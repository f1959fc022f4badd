// The GPUs that `target.device` can name, with their makers' nominal figures.
#pragma once

#include "support/contract/Floor.h"

#include <cstdint>
#include <span>
#include <string_view>

namespace gptc {

struct GpuInfo {
  const char *name;
  int sm;              ///< Compute capability: 90 for 9.0.
  int64_t memoryBytes; ///< The total that CUDA reports, rounded down. It is below the nominal size.
  Limits limits;       ///< Peak rates, without sparsity and with fp32 accumulation.
  const char *product; ///< The name that the driver reports.
  /// Bytes per second in one direction. `nvlink` is 0 if the GPU has no NVLink.
  double nvlink = 0, pcie = 0;
  double networkGbps = 0; ///< The total network bandwidth of a typical machine with these GPUs.
  /// The fraction of peak FLOPs that large matmuls are assumed to sustain. Most cards are
  /// power-limited.
  double productShare = 0.65;
};

/// The `target.device` that the keys under `hardware` describe.
inline constexpr const char *customGpu = "custom";

std::span<const GpuInfo> knownGpus();

/// Looks a GPU up by its `name` or its `product`. Returns null if it is unknown.
const GpuInfo *findGpu(std::string_view name);

/// The GPU whose peak rates are used for roofline times when no other device's rates apply.
inline const GpuInfo &referenceGpu() { return *findGpu("h100-sxm"); }

} // namespace gptc
