// One row of A times a transposed B, on one thread. Each element of B is used once, so memory sets
// the speed, and B is read where it lies instead of being packed.
#pragma once

#include "runtime/cpu/GemmPacking.h"
#include "runtime/cpu/MatmulKernel.h"

namespace gptc::cpu::gemm {

/// Stores one element of the result.
template <typename Output>
GPTC_INLINE void finishColumn(const GemmTask &task, int64_t column, float product) {
  Output *c = static_cast<Output *>(task.c) + column;
  Floats sum = splat(product);
  if (task.shape.bias)
    sum += load<1>(static_cast<const Output *>(task.bias) + column);
  if (task.shape.accumulate)
    sum += load<1>(c);
  store<1>(c, sum);
}

/// Each element is summed in the same order wherever it lies in the task.
template <typename Element>
void multiplyVector(const GemmTask &task) {
  // The hardware prefetcher follows each stream separately, so reading B at several distant places
  // keeps more loads in flight. Adjacent rows of B would count as one stream.
  constexpr int streams = 4;
  const MatmulShape &shape = task.shape;
  const auto *a = static_cast<const Element *>(task.a);
  const int64_t length = ceilDiv(shape.n, streams), whole = shape.k / vectorLanes * vectorLanes;
  const auto rest = static_cast<int>(shape.k - whole);
  for (int64_t first = 0; first < length; ++first) {
    const Element *rows[streams];
    Floats sums[streams] = {};
#pragma GCC unroll 4
    for (int i = 0; i < streams; ++i) { // A stream that has ended repeats the first one's row.
      const int64_t column = first + i * length;
      rows[i] = static_cast<const Element *>(task.b) +
                (column < shape.n ? column : first) * shape.strideB;
    }
#pragma GCC unroll 2
    for (int64_t k = 0; k < whole; k += vectorLanes) {
      const Floats x = load(a + k);
#pragma GCC unroll 4
      for (int i = 0; i < streams; ++i)
        sums[i] += x * load(rows[i] + k);
    }
#pragma GCC unroll 4
    for (int i = 0; i < streams; ++i) {
      const int64_t column = first + i * length;
      if (column >= shape.n)
        break;
      if (rest > 0)
        sums[i] += loadUpTo(a + whole, rest) * loadUpTo(rows[i] + whole, rest);
      if (shape.output == ElementType::F32)
        finishColumn<float>(task, column, sumOfLanes(sums[i]));
      else
        finishColumn<Element>(task, column, sumOfLanes(sums[i]));
    }
  }
}

} // namespace gptc::cpu::gemm
