// What the compiler and the runtime must agree on for the kernels that run along a sequence. A
// launch has `rows / sequence` sequences. Strides count elements, between rows.
//
// With `documents`, a kernel's last input is the document starts (dense int32), and nothing passes
// from one document to the next.
//
// With `cached`, the launch continues one sequence, and its last output is the cache. Two int32
// inputs come last: the first row's position, and the count of rows that are not padding. The cache
// is read unless the position is 0, and is left as it is after that count of rows.
#pragma once

#include "support/base/HostDevice.h"
#include "support/contract/CpuWorkspace.h"

namespace gptc {

/// Y[t, c] = Σ W[c, taps - 1 - lag] · X[t - lag, c], with a dense W.
///
///   forward          Inputs: X, W. Output: Y.
///   inputGradient    Inputs: dY, W. Output: dX.
///   weightGradient   Inputs: dY, X. Output, overwritten: dW, which is F32.
///
/// The cache has room for `taps` dense rows of X.
struct CausalConvShape {
  /// Under CUDA a thread keeps one channel's taps in registers.
  static constexpr int64_t mostTaps = 32;
  /// The weight's gradient is summed over parts of this many rows, and then over the parts.
  static constexpr int partRows = 64;

  int64_t sequence, channels, taps;
  int64_t strideX, strideY; ///< Also of their gradients.
  bool inputGradient = false, weightGradient = false, documents = false, cached = false;
  ElementType type = ElementType::F32;

  GPTC_FIELDS(sequence, channels, taps, strideX, strideY, inputGradient, weightGradient, documents,
              cached, type)

  /// Each part's sums for the weight's gradient, or on the CPU the weight: [taps, channels] floats.
  constexpr int64_t workspaceBytes(Backend backend, int64_t rows) const {
    return (weightGradient ? ceilDiv(rows, partRows) : backend == Backend::Cpu) * taps * channels *
           4;
  }
};

/// The gated delta rule; see docs/internals/recurrence.md. Q and K are [rows, keyHeads, keySize],
/// and V and O are [rows, heads, valueSize]. The log decay G, β and their gradients are dense F32
/// [rows, heads]. The states are dense F32 [sequences, heads, chunks, keySize, valueSize], each as
/// it is before its chunk.
///
/// Forward inputs: Q, K, V, G, β. Outputs: O, and the states. With `cached`, the cache takes the
/// states' place, and is F32 [heads, keySize, valueSize].
/// Backward inputs: Q, K, V, G, β, the states, dO. Outputs, overwritten: dQ, dK, dV, dG, dβ.
struct GatedDeltaRuleShape {
  static constexpr int chunkRows = 64;
  /// The multiply-adds of a token with each element of the state: to recall a value, to learn one,
  /// and to answer the query. FLOP counts leave out the products within a chunk.
  static constexpr int stateProducts = 3;

  int64_t sequence, heads, keyHeads, keySize, valueSize;
  int64_t strideQ, strideK, strideV;
  int64_t strideO; ///< Backward, of dO.
  int64_t strideGradQ = 0, strideGradK = 0, strideGradV = 0;
  bool backward = false, documents = false, cached = false;
  ElementType type = ElementType::F32;

  GPTC_FIELDS(sequence, heads, keyHeads, keySize, valueSize, strideQ, strideK, strideV, strideO,
              strideGradQ, strideGradK, strideGradV, backward, documents, cached, type)

  GPTC_HOST_DEVICE int64_t chunks() const { return (sequence + chunkRows - 1) / chunkRows; }
  /// The number of heads that share a key head.
  GPTC_HOST_DEVICE int64_t group() const { return heads / keyHeads; }
  GPTC_HOST_DEVICE int64_t stateFloats() const { return keySize * valueSize; }
};

namespace cpu {

/// The most floats in a tile of the delta rule, whose rows are longer than they need to be.
constexpr int64_t deltaTileFloats(int64_t rows, int64_t columns) {
  return (paddedHeadSize(rows) + slackRows) * (paddedHeadSize(columns) + 32);
}

/// The tiles that a thread has, apart from a state for each head of a group.
constexpr int64_t deltaTilesBytes(int64_t keySize, int64_t valueSize, bool backward) {
  constexpr int64_t rows = GatedDeltaRuleShape::chunkRows;
  const int64_t keys = deltaTileFloats(rows, keySize), values = deltaTileFloats(rows, valueSize);
  const int64_t square = deltaTileFloats(rows, rows);
  const int64_t forwardFloats =
      2 * keys + 3 * values + deltaTileFloats(keySize, rows) + 5 * square + 8 * rows;
  const int64_t moreFloats = 3 * keys + 2 * values + deltaTileFloats(valueSize, rows) + 4 * square +
                             deltaTileFloats(keySize, valueSize) +
                             deltaTileFloats(valueSize, keySize);
  return 4 * (forwardFloats + (backward ? moreFloats : 0));
}

/// One thread's share of the delta rule's workspace.
constexpr int64_t deltaScratchBytes(const GatedDeltaRuleShape &shape) {
  return deltaTilesBytes(shape.keySize, shape.valueSize, shape.backward) +
         4 * shape.heads / shape.keyHeads * deltaTileFloats(shape.keySize, shape.valueSize);
}

} // namespace cpu

/// Under CUDA, the delta rule's workspace has a record for each head's chunk, through which its
/// kernels pass their results. These are the offsets within a record, in bytes. `factors` and
/// `stateGradient` are F32, and the rest have the tensors' type.
struct CudaDeltaRecord {
  constexpr explicit CudaDeltaRecord(const GatedDeltaRuleShape &shape) {
    constexpr int64_t rows = GatedDeltaRuleShape::chunkRows;
    const int64_t row = rows * elementBytes(shape.type);
    const auto take = [&](int64_t size) { return (bytes += size) - size; };
    factors = take(3 * rows * 4);
    inverse = take(rows * row);
    scores = take(rows * row);
    if (!shape.backward)
      return;
    overlaps = take(rows * row);
    updates = take(shape.valueSize * row);
    errorGradient = take(shape.valueSize * row);
    stateGradient = take(roundUp(shape.keySize * shape.valueSize * 4, 128));
  }

  int64_t factors = 0, inverse = 0, scores = 0;
  int64_t overlaps = 0, updates = 0, errorGradient = 0, stateGradient = 0;
  int64_t bytes = 0;
};

inline int64_t workspaceBytes(const GatedDeltaRuleShape &shape, Backend backend, int64_t rows,
                              int threads) {
  return backend == Backend::Cpu
             ? threads * cpu::deltaScratchBytes(shape)
             : rows / shape.sequence * shape.heads * shape.chunks() * CudaDeltaRecord(shape).bytes;
}

} // namespace gptc
