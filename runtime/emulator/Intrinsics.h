// What device code calls when it is built for the emulator. Only runtime/cuda/Platform.h includes
// this from outside. A misuse stops the grid, and fails the next call that waits for the device.
#pragma once

#include "support/contract/Target.h"

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace gptc::emulator {

/// The indices of the emulated thread that is running.
extern uint3 threadIdx, blockIdx;
extern dim3 gridDim;
extern void *blockSharedMemory;

inline void *sharedMemory() { return blockSharedMemory; }

/// Every thread of the block must arrive, and from the same line.
void syncBlock(int line = __builtin_LINE());
/// Every lane in `mask` must arrive with that mask, and the caller must be one of them.
void syncWarp(uint32_t mask);
float shuffleXor(uint32_t mask, float value, int flip);

enum class Space { Global, Shared, Either };

/// Faults unless the bytes are aligned, and in `space`.
void checkAccess(const void *address, size_t bytes, size_t alignment, Space space);

/// The bytes that kernels have loaded from device memory, other than by `cp.async`.
extern int64_t globalBytesLoaded;

/// Emulates `ldmatrix.x4`. A bank conflict among one matrix's rows is a fault here, not just slow.
void loadMatrices(uint32_t *words, const void *row, bool transposed);
/// Emulates `mma.sync.m16n8k16`. Each lane passes four floats of C, four words of A and two of B.
void multiplyAdd(float *c, const uint32_t *a, const uint32_t *b, ElementType type);
/// `cp.async` of 16 bytes. The destination is poisoned until this thread waits.
void startCopy(void *shared, const void *global, bool present);
void commitCopies();
void awaitCopiesExcept(int newestGroups);
void awaitCopies();

/// Takes the place of a `__global__` function's address in calls to the CUDA runtime.
struct KernelRecord {
  const char *signature; ///< `__PRETTY_FUNCTION__` of `recordOf`, which contains the kernel's name.
  std::span<const size_t> parameterBytes;
  void (*invoke)(void *const *arguments);
};

template <auto Function, typename... Parameters, size_t... Indices>
void invokeKernel(void *const *arguments, std::index_sequence<Indices...>) {
  Function(*static_cast<const Parameters *>(arguments[Indices])...);
}

template <auto Function, typename... Parameters>
const KernelRecord *recordOf() {
  static constexpr size_t parameterBytes[] = {sizeof(Parameters)...};
  static constexpr KernelRecord record{
      __PRETTY_FUNCTION__, parameterBytes, [](void *const *arguments) {
        invokeKernel<Function, Parameters...>(arguments, std::index_sequence_for<Parameters...>());
      }};
  return &record;
}

} // namespace gptc::emulator
