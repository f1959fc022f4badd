// Every difference between device code built by nvcc and the same code built for the emulator.
// An instruction that needs inline PTX gets a wrapper here, and a twin in runtime/emulator.
#pragma once

#include "runtime/cuda/Entry.h"

#include <cmath>
#include <cstdint>
#include <cstring>

#if defined(__CUDACC__)

#define GPTC_DEVICE __device__ __forceinline__
#define GPTC_PRAGMA(text) _Pragma(#text)
/// Unrolls the next loop wholly, as one that indexes registers must be.
#define GPTC_UNROLL GPTC_PRAGMA(unroll)
#define GPTC_UNROLL_BY(count) GPTC_PRAGMA(unroll(count))

namespace gptc::cuda {

template <auto Function, typename... Parameters>
KernelEntry<Parameters...> entryOf(void (*)(Parameters...)) {
  return {reinterpret_cast<const void *>(Function)};
}

/// The block's shared memory: always dynamic, aligned to 16 bytes, uninitialised.
template <typename T>
GPTC_DEVICE T *sharedMemory() {
  extern __shared__ uint4 sharedWords[];
  return reinterpret_cast<T *>(sharedWords);
}

GPTC_DEVICE void syncBlock() { __syncthreads(); }
GPTC_DEVICE void syncWarp(uint32_t mask) { __syncwarp(mask); }

/// The `value` of the lane whose number differs from this one's in the bits of `flip`.
GPTC_DEVICE float shuffleXor(uint32_t mask, float value, int flip) {
  return __shfl_xor_sync(mask, value, flip);
}

// These use the widest accesses that `T`'s alignment allows. Loads take either kind of memory.
template <typename T>
GPTC_DEVICE T loadAligned(const void *address) {
  return *static_cast<const T *>(address);
}
template <typename T>
GPTC_DEVICE void storeShared(void *address, const T &value) {
  *static_cast<T *>(address) = value;
}
/// Written in PTX because nvcc 13.0 splits some of a sweep's stores into single elements, even
/// those of its own vector types.
template <typename T>
GPTC_DEVICE void storeGlobal(void *address, const T &value) {
  if constexpr (alignof(T) < 8) {
    *static_cast<T *>(address) = value;
  } else {
    uint32_t words[sizeof(T) / 4];
    memcpy(words, &value, sizeof(T));
    GPTC_UNROLL
    for (size_t done = 0; done < sizeof(T); done += alignof(T)) {
      const size_t target = __cvta_generic_to_global(address) + done;
      const uint32_t *word = words + done / 4;
      if constexpr (alignof(T) == 8)
        asm volatile("st.global.v2.b32 [%0], {%1, %2};"
                     :
                     : "l"(target), "r"(word[0]), "r"(word[1])
                     : "memory");
      else
        asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};"
                     :
                     : "l"(target), "r"(word[0]), "r"(word[1]), "r"(word[2]), "r"(word[3])
                     : "memory");
    }
  }
}

GPTC_DEVICE float halfToFloat(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
GPTC_DEVICE uint16_t floatToHalf(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

} // namespace gptc::cuda

#elif defined(GPTC_EMULATED)

#include "runtime/emulator/Intrinsics.h"

#define GPTC_DEVICE inline
#define GPTC_UNROLL
#define GPTC_UNROLL_BY(count)
// NVIDIA's headers define `__global__` away for a host compiler, but not always this.
#ifndef __launch_bounds__
#define __launch_bounds__(...) // NOLINT(bugprone-reserved-identifier)
#endif

namespace gptc::cuda {

using emulator::blockIdx;
using emulator::floatToHalf;
using emulator::gridDim;
using emulator::halfToFloat;
using emulator::shuffleXor;
using emulator::syncBlock;
using emulator::syncWarp;
using emulator::threadIdx;

template <auto Function, typename... Parameters>
KernelEntry<Parameters...> entryOf(void (*)(Parameters...)) {
  return {emulator::recordOf<Function, Parameters...>()};
}

template <typename T>
T *sharedMemory() {
  return static_cast<T *>(emulator::sharedMemory());
}

template <typename T>
T loadAligned(const void *address) {
  emulator::checkAccess(address, sizeof(T), alignof(T), emulator::Space::Either);
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}
template <typename T>
void storeShared(void *address, const T &value) {
  emulator::checkAccess(address, sizeof(T), alignof(T), emulator::Space::Shared);
  std::memcpy(address, &value, sizeof(T));
}
template <typename T>
void storeGlobal(void *address, const T &value) {
  emulator::checkAccess(address, sizeof(T), alignof(T), emulator::Space::Global);
  std::memcpy(address, &value, sizeof(T));
}

} // namespace gptc::cuda

#else
#error "compile device code with nvcc, or define GPTC_EMULATED"
#endif

namespace gptc::cuda {

/// The entry through which the host launches the `__global__` function `Function`.
template <auto Function>
auto kernelEntry() {
  return entryOf<Function>(Function);
}

} // namespace gptc::cuda
