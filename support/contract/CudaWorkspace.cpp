// Workspace sizes of the CUDA kernels. They depend on shapes alone, so the plan needs no GPU.
#include "support/contract/CudaWorkspace.h"

#include "support/contract/ExpertShapes.h"

#include <algorithm>

namespace gptc {

constexpr int64_t floatBytes = sizeof(float), mebibyte = 1 << 20;

CudaScatterWorkspace::CudaScatterWorkspace(const ScatterShape &shape, int64_t rows)
    : pieces(ceilDiv(rows, cudaScatterPiece)),
      spareKeysOffset(roundUp(rows * int64_t{sizeof(uint64_t)}, bufferAlignment)),
      carriesOffset(2 * spareKeysOffset),
      bytes(carriesOffset + pieces * shape.columns * floatBytes) {}

int64_t cudaWorkspaceBytes(const MatmulShape &shape) {
  // Reserve a copy of C for each possible split-K slice, plus a little for counters, up to the 32
  // MiB that NVIDIA recommends. A weight gradient has few output tiles and a long k, so it needs
  // split-K to fill the GPU: it gets a higher cap, if that cap holds two slices.
  constexpr int64_t usualCap = 32 * mebibyte, weightGradientCap = 128 * mebibyte;
  constexpr int64_t counters = 64 << 10;
  const int64_t slices = std::min<int64_t>(shape.k / 128, 64);
  const int64_t slice = shape.m * shape.n * floatBytes;
  const bool ofWeights =
      shape.transposeA || (isFloat8(shape.input) && shape.output == ElementType::F32);
  const bool roomy = ofWeights && 2 * slice < weightGradientCap;
  return std::min(roomy ? weightGradientCap : usualCap,
                  roundUp(counters + slices * slice, bufferAlignment));
}

namespace {

/// The workspace of cuDNN's backward pass for one key head of one sequence. Planning must work
/// without cuDNN, so these sizes are upper bounds on what version 9.19 requests on sm_90.
struct CudnnNeeds {
  /// The limit on `linear`, and separately on `scores`, summed over one call.
  static constexpr int64_t limit = 2048 * mebibyte;

  explicit CudnnNeeds(const AttentionShape &shape) {
    const int64_t group = shape.heads / shape.keyHeads, side = roundUp(shape.sequence, 128);
    linear = shape.sequence * group * (2 * shape.headSize + 1) * floatBytes;
    scores = shape.atomic ? 0 : std::min(side * side * 2, 2 * limit) * group;
  }

  int64_t linear; ///< An fp32 dQ, a 16-bit dK and dV for each query head, and a sum for each query.
  int64_t scores; ///< The scores' 16-bit gradient, which the deterministic algorithm stores.
};

} // namespace

bool cudnnMayBeFaster(const AttentionShape &shape, int sm) {
  return sm >= 90 || (sm >= 80 && shape.atomic);
}

const char *cudnnObstacle(const AttentionShape &shape, int sm) {
  if (shape.dropout > 0)
    return "it cannot draw gptc's dropout masks";
  if (shape.documents)
    return "its document masks need a fixed limit on the number of documents, and gptc sets none";
  if (shape.softcap > 0)
    return "gptc has no graph of cuDNN's that caps the scores";
  if (shape.sinks)
    return "gptc has no graph of cuDNN's that takes sinks";
  if (shape.backward && shape.window && !shape.atomic)
    return "it would store the gradients of the scores outside the window too, unless "
           "'train.deterministic' is false";
  if (shape.backward && shape.headSize > 128 && sm != 90)
    return "its backward pass takes heads of over 128 only on sm_90";
  if (shape.backward && CudnnNeeds(shape).scores > CudnnNeeds::limit)
    return "at this length it needs over 2 GiB for each key head, unless 'train.deterministic' is "
           "false";
  return nullptr;
}

CudnnPart CudnnPart::within(const AttentionShape &shape, int64_t allSequences, int64_t most) {
  if (most >= shape.keyHeads)
    return {ceilDiv(allSequences, ceilDiv(allSequences, most / shape.keyHeads)), shape.keyHeads};
  int64_t keyHeads = std::max<int64_t>(1, most);
  while (shape.keyHeads % keyHeads)
    --keyHeads;
  return {1, keyHeads};
}

CudnnPart cudnnPartFor(const AttentionShape &shape, int64_t rows) {
  const int64_t sequences = rows / shape.sequence;
  if (!shape.backward)
    return {sequences, shape.keyHeads};
  // A single sequence may use up to the limit. Several sequences share a call only if their total
  // stays within `small`.
  constexpr int64_t small = 512 * mebibyte;
  const CudnnNeeds needs(shape);
  const int64_t ofOneSequence =
      std::min(shape.keyHeads, CudnnNeeds::limit / std::max(needs.linear, needs.scores));
  return CudnnPart::within(shape, sequences,
                           std::max(ofOneSequence, small / (needs.linear + needs.scores)));
}

static int64_t cudnnWorkspaceCap(const AttentionShape &shape, int64_t rows) {
  if (!shape.backward)
    return mebibyte;
  const CudnnPart part = cudnnPartFor(shape, rows);
  const CudnnNeeds needs(shape);
  return mebibyte + part.sequences * part.keyHeads * (needs.linear + needs.scores);
}

int64_t cudaWorkspaceBytes(const AttentionShape &shape, int64_t rows) {
  const int64_t own = shape.backward ? rows * shape.heads * cudaQueryRecordBytes : 0;
  return shape.cudnn ? std::max(own, cudnnWorkspaceCap(shape, rows)) : own;
}

int64_t cudaWorkspaceBytes(const ScatterShape &shape, int64_t rows) {
  return CudaScatterWorkspace(shape, rows).bytes;
}

int64_t cudaWorkspaceBytes(const SortShape &shape, int64_t rows) {
  return shape.experts * ceilDiv(rows, cudaSortPiece) * int64_t{sizeof(int32_t)};
}

} // namespace gptc
