// What the compiler and the runtime must agree on for each kind of kernel: its static shape, its
// operands' order, and the workspace that the compiler plans for it. Strides count elements.
#pragma once

#include "support/contract/Fields.h"
#include "support/contract/Target.h"

#include <cstdint>
#include <span>

namespace gptc {

constexpr int64_t ceilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t roundUp(int64_t value, int64_t multiple) {
  return ceilDiv(value, multiple) * multiple;
}

/// Every buffer starts at a multiple of this many bytes. A view into one need not.
inline constexpr int64_t bufferAlignment = 256;

/// Row-major C[m, n] (+)= op(A)[m, k] · op(B)[k, n] + bias.
/// Inputs: A, B, and the bias if there is one. Output: C.
///
/// If `input` is FP8, it is A's type, and B is E4M3. Only B is transposed, and 16 divides m, n and
/// k. Two more inputs follow, the F32 scales of A and of B. C is BF16, or F32 without a bias.
struct MatmulShape {
  int64_t m, n, k;
  bool transposeA;                   ///< A is stored [k, m].
  bool transposeB;                   ///< B is stored [n, k].
  int64_t strideA, strideB, strideC; ///< Between stored rows.
  bool bias;
  bool accumulate; ///< Otherwise C's old contents are never read.
  /// C and the bias have the type of A and B, or F32. Products are always summed in fp32.
  ElementType input = ElementType::F32, output = ElementType::F32;
  bool tf32 = false; ///< F32 inputs may be rounded for tensor cores.
  /// If 0, the bias is one broadcast row. Otherwise the bias is an [m, n] matrix separate from C,
  /// and `accumulate` is false.
  int64_t strideBias = 0;

  GPTC_FIELDS(m, n, k, transposeA, transposeB, strideA, strideB, strideC, bias, accumulate, input,
              output, tf32, strideBias)

  ElementType inputB() const { return isFloat8(input) ? ElementType::E4M3 : input; }
  bool addsRow() const { return bias && strideBias == 0; }
};

/// Casts a BF16 matrix to FP8; see `scaleExponentFor`. Inputs: the matrix, and its largest
/// magnitude. Outputs, all dense: the matrix if `straight`, its transpose if `transposed`, and the
/// scale. If the matrix is FP8 already, it is only transposed, and there is no magnitude and no
/// scale.
struct QuantizeShape {
  int64_t columns, stride; ///< Both are multiples of 8, as are the rows of a transposed matrix.
  ElementType input, output;
  bool straight, transposed;

  GPTC_FIELDS(columns, stride, input, output, straight, transposed)

  bool casts() const { return input != output; }
};

/// Causal attention over `rows / sequence` sequences. Q and K are [rows, heads, headSize], and V
/// and O are [rows, heads, valueSize], each with its own stride between rows. The statistics are
/// dense, [sequences, heads, sequence], and hold the natural log-sum-exp of all that the softmax
/// takes.
///
/// Forward inputs: Q, K, V. Outputs: O, statistics.
/// Backward inputs: Q, K, V, O, statistics, dO. Outputs, overwritten: dQ, dK, dV.
/// With `documents`, the next input is the document starts (dense int32); see `AttentionMask`.
/// With `sinks`, the next input is a score for each head. The backward pass then has a last output:
/// each query's term of its sink's gradient, as dense F32 [rows, heads].
/// With dropout, the last input is a `RandomKey`.
/// The one immediate is then the site. Probability (head, query, key) of a sequence is
/// kept if `uniform(rowKey(key, site, (sequence·heads + head)·T + query, heads·T), key) >=
/// dropout`.
struct AttentionShape {
  int64_t sequence, heads, keyHeads, headSize;
  float scale, dropout;
  bool backward;
  int64_t strideQ, strideK, strideV, strideO;
  int64_t strideGradO = 0, strideGradQ = 0, strideGradK = 0, strideGradV = 0;
  ElementType type = ElementType::F32; ///< Of every tensor but the statistics, which are F32.
  bool cudnn = false;                  ///< cuDNN may be used, and the workspace has room for it.
  /// The number of tensor ranks that split the heads. Dropout numbers the heads across all ranks;
  /// see `wholeRow`.
  int32_t headParts = 1;
  bool atomic = false;    ///< The backward pass may use atomic adds, whose order is not fixed.
  bool documents = false; ///< A query sees only the keys of its own document.
  int64_t valueSize = headSize; ///< At most `headSize`.
  int32_t window = 0;           ///< See `AttentionMask`.
  float softcap = 0; ///< Unless it is 0, a scaled score z becomes softcap · tanh(z / softcap).
  bool sinks = false;

  GPTC_FIELDS(sequence, heads, keyHeads, headSize, scale, dropout, backward, strideQ, strideK,
              strideV, strideO, strideGradO, strideGradQ, strideGradK, strideGradV, type, cudnn,
              headParts, atomic, documents, valueSize, window, softcap, sinks)

  /// The inputs that come before the document starts.
  int tensorInputs() const { return backward ? 6 : 3; }
  int sinksInput() const { return tensorInputs() + documents; }
  int randomKeyInput() const { return sinksInput() + sinks; }
};

/// The largest head size under CUDA. Larger tiles would not fit in shared memory and registers.
inline constexpr int64_t cudaLargestHead = 256;

/// Rows of up to this many columns stay in cache between a generated CUDA kernel's passes over
/// them.
inline constexpr int64_t cudaShortRowColumns = 8192;

/// table[ids[r], :] += values[r, :] for each of the launch's rows r, in a fixed order.
/// Inputs: ids (dense int32), values, and if `split` the tensor rank (int32). Output: the table
/// (dense).
struct ScatterShape {
  int64_t tableRows, columns, strideValues;
  int32_t skippedId = -1;                ///< Rows with this id add nothing; -1 for none.
  ElementType values = ElementType::F32; ///< The table is always F32.
  bool split = false; ///< The table is this tensor rank's shard; ids outside it add nothing.

  GPTC_FIELDS(tableRows, columns, strideValues, skippedId, values, split)
};

/// A reduction over all rows, computed by a generated kernel. The rows are split into parts, each
/// part writes its partial sum to the workspace, and the partial sums are added in a fixed order.
struct RowSum {
  int64_t columns;
  bool accumulate; ///< Add to the output instead of overwriting it.
};

/// The floats that one `RowSum` takes in each part's record. Records are dense: [parts][sums].
constexpr int64_t partialFloats(int64_t columns) { return roundUp(columns, 16); }

/// The floats of one part's record.
constexpr int64_t recordFloatsOf(std::span<const RowSum> sums) {
  int64_t floats = 0;
  for (const RowSum &sum : sums)
    floats += partialFloats(sum.columns);
  return floats;
}

/// The most parts that a kernel with sums cuts `rows` into. It does not depend on the machine, so
/// neither does the order of additions.
constexpr int64_t sumParts(Backend backend, int64_t rows, int64_t columns) {
  const int64_t rowsPerPart = ceilDiv(backend == Backend::Cpu ? 4096 : 2048, columns);
  const int64_t most = backend == Backend::Cpu ? 128 : 2048;
  const int64_t parts = ceilDiv(rows, rowsPerPart);
  return parts < most ? parts : most;
}

/// Workspace bytes on the CPU, with at most `threads` threads.
int64_t cpuWorkspaceBytes(const MatmulShape &shape, int threads);
int64_t cpuWorkspaceBytes(const AttentionShape &shape, int64_t rows, int threads);

/// Workspace bytes under CUDA.
int64_t cudaWorkspaceBytes(const MatmulShape &shape);
int64_t cudaWorkspaceBytes(const AttentionShape &shape, int64_t rows);
int64_t cudaWorkspaceBytes(const ScatterShape &shape, int64_t rows);

} // namespace gptc
