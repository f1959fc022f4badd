// Every difference between device code built by nvcc and the same code built for the emulator.
// An instruction that needs inline PTX gets a wrapper here or in TensorCores.h, and a twin in
// runtime/emulator.
#pragma once

#include "runtime/cuda/Entry.h"
#include "support/contract/Float8.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace gptc::cuda {

struct BFloat16 {
  uint16_t bits;
};
struct Float16 {
  uint16_t bits;
};

template <typename T>
inline constexpr ElementType elementTypeOf = std::is_same_v<T, BFloat16>  ? ElementType::BF16
                                             : std::is_same_v<T, Float16> ? ElementType::F16
                                                                          : ElementType::F32;

} // namespace gptc::cuda

#if defined(__CUDACC__)

#define GPTC_DEVICE __device__ __forceinline__
#define GPTC_PRAGMA(text) _Pragma(#text)
/// Fully unrolls the next loop, which is required if the loop indexes an array held in registers.
#define GPTC_UNROLL GPTC_PRAGMA(unroll)
#define GPTC_UNROLL_BY(count) GPTC_PRAGMA(unroll(count))

namespace gptc::cuda {

/// The oldest architecture that this source is being compiled for: 90 for sm_90.
inline constexpr int builtSm = std::min({__CUDA_ARCH_LIST__}) / 10;
inline constexpr bool emulated = false;
/// Sets the architecture that the emulator models. Does nothing in an nvcc build.
inline void emulateSm(int) {}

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

/// Returns the `value` of lane (this lane XOR `flip`).
GPTC_DEVICE float shuffleXor(uint32_t mask, float value, int flip) {
  return __shfl_xor_sync(mask, value, flip);
}

// The next three functions use the widest accesses that `T`'s alignment allows. `loadAligned`
// accepts both global and shared addresses.
template <typename T>
GPTC_DEVICE T loadAligned(const void *address) {
  return *static_cast<const T *>(address);
}
template <typename T>
GPTC_DEVICE void storeShared(void *address, const T &value) {
  *static_cast<T *>(address) = value;
}
/// Written in PTX because nvcc 13.0 splits some vector stores in row kernels into scalar stores,
/// even for CUDA's built-in vector types.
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

/// Rounds two floats to 16 bits (nearest, ties to even) and packs them, `low` in the low half.
template <typename Half>
GPTC_DEVICE uint32_t packPair(float low, float high) {
  uint32_t pair;
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<Half, BFloat16>)
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#else
  const auto round = [](float value) -> uint32_t {
    if constexpr (std::is_same_v<Half, BFloat16>) {
      const uint32_t bits = __float_as_uint(value);
      return isnan(value) ? 0x7FFFU : (bits + 0x7FFFU + (bits >> 16 & 1)) >> 16;
    } else {
      uint16_t bits;
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
      return bits;
    }
  };
  pair = round(low) | round(high) << 16;
#endif
  return pair;
}

/// Rounds two floats to FP8, as `toFloat8` does, and packs them, `low` in the low byte.
GPTC_DEVICE uint32_t packFloat8s(ElementType type, float low, float high) {
  uint16_t pair = 0;
#if __CUDA_ARCH__ >= 890
  if (type == ElementType::E4M3)
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  else
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
#else
  __trap();
#endif
  return pair;
}

// `fastExp2` and `fastDivide` are accurate to about 2 ulp, which is far better than a 16-bit result
// needs. Results that would be denormal are 0.
GPTC_DEVICE float fastExp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}
GPTC_DEVICE float fastDivide(float a, float b) { return __fdividef(a, b); }

GPTC_DEVICE float maxOrNan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a != a || b != b ? NAN : fmaxf(a, b);
#endif
}

/// Reads the timer that all SMs share. On some GPUs it advances only once per microsecond.
GPTC_DEVICE int64_t clockNanoseconds() {
  int64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

} // namespace gptc::cuda

#elif defined(GPTC_EMULATED)

#include "runtime/emulator/Gpu.h"
#include "runtime/emulator/Intrinsics.h"
#include "support/contract/Half.h"

#include <chrono>

#define GPTC_DEVICE inline
#define GPTC_UNROLL
#define GPTC_UNROLL_BY(count)
// NVIDIA's headers define `__global__` away for a host compiler, but not always this.
#ifndef __launch_bounds__
#define __launch_bounds__(...) // NOLINT(clang-diagnostic-reserved-macro-identifier)
#endif

namespace gptc::cuda {

using emulator::blockIdx;
using emulator::gridDim;
using emulator::shuffleXor;
using emulator::syncBlock;
using emulator::syncWarp;
using emulator::threadIdx;

#ifdef GPTC_EMULATED_SM
inline constexpr int builtSm = GPTC_EMULATED_SM;
#else
inline constexpr int builtSm = emulator::Gpu().sm;
#endif
inline constexpr bool emulated = true;
inline void emulateSm(int sm) { emulator::gpu.sm = sm; }

inline float halfToFloat(uint16_t bits) { return fromHalf(bits, ElementType::F16); }

template <typename Half>
uint32_t packPair(float low, float high) {
  return toHalf(low, elementTypeOf<Half>) | uint32_t{toHalf(high, elementTypeOf<Half>)} << 16;
}

inline uint32_t packFloat8s(ElementType type, float low, float high) {
  return toFloat8(low, type) | uint32_t{toFloat8(high, type)} << 8;
}

inline float fastExp2(float x) { return x < -126 ? 0 : std::exp2(x); }
inline float fastDivide(float a, float b) { return a * (std::fabs(b) > 0x1p126F ? 0 : 1 / b); }

inline float maxOrNan(float a, float b) { return a != a || b != b ? NAN : std::fmax(a, b); }

inline int64_t clockNanoseconds() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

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
