// What the CUDA runtime allocates besides the two arenas.
#pragma once

#include <cstdint>

namespace gptc {

/// Pinned memory through which inputs are uploaded.
inline constexpr int64_t cudaUploadBytes = int64_t{8} << 20;
/// Device memory in which a multi-rank job accumulates its communication wait time.
inline constexpr int64_t cudaCommunicatorBytes = 256;
/// Device memory that must remain free after the arena is allocated, for kernels and CUDA graphs
/// that load later. The plan counts it as part of the driver's reserve.
inline constexpr int64_t cudaMarginBytes = int64_t{256} << 20;

} // namespace gptc
