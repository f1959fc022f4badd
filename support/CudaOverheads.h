// What the CUDA runtime allocates besides the two arenas. A plan counts both.
#pragma once

#include <cstdint>

namespace gptc {

/// Pinned memory through which inputs are uploaded.
inline constexpr int64_t cudaUploadBytes = int64_t{8} << 20;
/// Device memory in which a job of several ranks keeps the time that it has waited.
inline constexpr int64_t cudaCommunicatorBytes = 256;

} // namespace gptc
