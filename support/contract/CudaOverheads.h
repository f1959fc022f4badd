// What the CUDA runtime allocates besides the two arenas.
#pragma once

#include <cstdint>

namespace gptc {

/// Pinned memory through which inputs are uploaded.
inline constexpr int64_t cudaUploadBytes = int64_t{8} << 20;
/// Device memory in which a job of several ranks keeps the time that it has waited.
inline constexpr int64_t cudaCommunicatorBytes = 256;
/// Device memory that must still be free after the arena, for the kernels and graphs that are
/// loaded later. A plan leaves it within the driver's reserve.
inline constexpr int64_t cudaMarginBytes = int64_t{256} << 20;

} // namespace gptc
