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
  Limits limits;       ///< Without sparsity, and summing in fp32.
  const char *product; ///< What the driver calls it.
  /// Bytes a second in one direction. Without NVLink the first is 0.
  double nvlink = 0, pcie = 0;
  double networkGbps = 0; ///< Of a usual machine with such GPUs, in all.
  /// The share of the peak that large products are assumed to keep up. Power limits most cards.
  double productShare = 0.65;
};

/// The `target.device` that the keys under `hardware` describe.
inline constexpr const char *customGpu = "custom";

std::span<const GpuInfo> knownGpus();

/// Takes either kind of name. Null for an unknown one.
const GpuInfo *findGpu(std::string_view name);

/// The GPU whose floors are shown where there is no other to speak of.
inline const GpuInfo &referenceGpu() { return *findGpu("h100-sxm"); }

} // namespace gptc
