// Wrappers for the sm_80 instructions that tensor-core kernels use, each with an emulated version.
// In the layouts below, g = lane / 4 and t = lane % 4.
#pragma once

#include "runtime/cuda/Platform.h"

#include <string>

namespace gptc::cuda {

/// A lane's share of four 8 x 8 matrices of 16-bit elements: row g, columns 2t and 2t + 1 of each.
struct Fragment {
  uint32_t word[4];
};

#if defined(__CUDACC__)

GPTC_DEVICE uint32_t sharedAddress(const void *pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// `ldmatrix.x4`. Lane 8r + j passes the shared-memory address of row j (16 bytes) of matrix r.
template <bool Transposed>
GPTC_DEVICE Fragment loadFragment(const void *row) {
  Fragment f;
  if constexpr (Transposed)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f.word[0]), "=r"(f.word[1]), "=r"(f.word[2]), "=r"(f.word[3])
                 : "r"(sharedAddress(row))
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f.word[0]), "=r"(f.word[1]), "=r"(f.word[2]), "=r"(f.word[3])
                 : "r"(sharedAddress(row))
                 : "memory");
  return f;
}

/// C[16, 8] += A[16, 16] · B[16, 8], by the whole warp. A's four 8 x 8 matrices are in column-major
/// order, and `b0` and `b1` hold the two 8 x 8 matrices of Bᵀ. `c` is columns 2t and 2t + 1 of rows
/// g and g + 8.
template <typename Half>
GPTC_DEVICE void multiplyAdd(float (&c)[4], const Fragment &a, uint32_t b0, uint32_t b1) {
#define GPTC_MMA(type)                                                                             \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                      \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                    \
               : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<Half, BFloat16>)
    GPTC_MMA("bf16");
  else
    GPTC_MMA("f16");
#undef GPTC_MMA
}

/// Starts an asynchronous copy of 16 aligned bytes. If `present` is false, it reads nothing and
/// writes zeros.
GPTC_DEVICE void startCopy(void *shared, const void *global, bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(sharedAddress(shared)), "l"(__cvta_generic_to_global(global)),
                 "r"(present ? 16 : 0)
               : "memory");
}

/// Waits for this thread's asynchronous copies. Other threads see them only after a barrier.
GPTC_DEVICE void awaitCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// Commits this thread's uncommitted copies as one group, which may be empty.
GPTC_DEVICE void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for this thread's committed groups of copies, except the `Newest` most recent groups.
template <int Newest>
GPTC_DEVICE void awaitCopiesExcept() {
  asm volatile("cp.async.wait_group %0;" : : "n"(Newest) : "memory");
}

#else

template <bool Transposed>
Fragment loadFragment(const void *row) {
  Fragment fragment;
  emulator::loadMatrices(fragment.word, row, Transposed);
  return fragment;
}

template <typename Half>
void multiplyAdd(float (&c)[4], const Fragment &a, uint32_t b0, uint32_t b1) {
  const uint32_t b[] = {b0, b1};
  emulator::multiplyAdd(c, a.word, b, elementTypeOf<Half>);
}

using emulator::awaitCopies;
using emulator::commitCopies;
using emulator::startCopy;

template <int Newest>
void awaitCopiesExcept() {
  emulator::awaitCopiesExcept(Newest);
}

#endif

inline std::string whyTooOldForTensorCores(int sm) {
  return "this program is built for sm_" + std::to_string(sm) + ", below sm_80";
}

} // namespace gptc::cuda
