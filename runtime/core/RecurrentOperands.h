// The operands of the kernels in RecurrentShapes.h, by name. Both targets' kernels take these.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/RecurrentShapes.h"

#include <cmath>

namespace gptc {

/// Where a launch's rows depend on no earlier row, and which of them are padding.
struct Boundaries {
  /// `more` are the inputs after the tensors.
  template <typename Shape>
  Boundaries(const Shape &shape, const void *const *more)
      : documentStarts(shape.documents ? static_cast<const int32_t *>(more[0]) : nullptr),
        position(shape.cached ? static_cast<const int32_t *>(more[0]) : nullptr),
        count(shape.cached ? static_cast<const int32_t *>(more[1]) : nullptr) {}

  /// Whether the cache holds what came before the launch.
  GPTC_HOST_DEVICE bool continues() const { return position && *position > 0; }
  /// How many tokens come before the one in `row` in its document. It is row `token` of its
  /// sequence.
  GPTC_HOST_DEVICE int tokensBefore(int64_t row, int token) const {
    return documentStarts ? token - documentStarts[row] : position ? token + *position : token;
  }
  GPTC_HOST_DEVICE bool isPadding(int token) const { return count && token >= *count; }

  const int32_t *documentStarts, *position, *count;
};

struct CausalConvOperands {
  CausalConvOperands(const CausalConvShape &shape, const Call &call)
      : shape(shape), rows(call.rows), boundaries(shape, call.inputs + 2), first(call.inputs[0]),
        second(call.inputs[1]), result(call.outputs[0]),
        cache(shape.cached ? call.outputs[1] : nullptr),
        workspace(static_cast<float *>(call.workspace)) {}

  CausalConvShape shape;
  int64_t rows;
  Boundaries boundaries;
  const void *first, *second;
  void *result, *cache;
  float *workspace;
};

/// Some consecutive tokens of one head.
struct DeltaChunk {
  int64_t sequence, head, index;
  int64_t firstRow; ///< Within the launch.
  int rows;
};

struct GatedDeltaRuleOperands {
  GatedDeltaRuleOperands(const GatedDeltaRuleShape &shape, const Call &call)
      : shape(shape), boundaries(shape, call.inputs + (shape.backward ? 7 : 5)), q(call.inputs[0]),
        k(call.inputs[1]), v(call.inputs[2]), logDecay(static_cast<const float *>(call.inputs[3])),
        beta(static_cast<const float *>(call.inputs[4])) {
    if (!shape.backward) {
      o = call.outputs[0];
      states = static_cast<float *>(call.outputs[1]);
      return;
    }
    savedStates = static_cast<const float *>(call.inputs[5]);
    gradO = call.inputs[6];
    gradQ = call.outputs[0];
    gradK = call.outputs[1];
    gradV = call.outputs[2];
    gradLogDecay = static_cast<float *>(call.outputs[3]);
    gradBeta = static_cast<float *>(call.outputs[4]);
  }

  GPTC_HOST_DEVICE DeltaChunk chunk(int64_t sequence, int64_t head, int64_t index) const {
    constexpr int most = GatedDeltaRuleShape::chunkRows;
    const int64_t left = shape.sequence - index * most;
    return {sequence, head, index, sequence * shape.sequence + index * most,
            left < most ? static_cast<int>(left) : most};
  }
  /// Counts the launch's chunks in the order of their states.
  GPTC_HOST_DEVICE int64_t numberOf(const DeltaChunk &chunk) const {
    return (chunk.sequence * shape.heads + chunk.head) * shape.chunks() + chunk.index;
  }
  /// The index of a chunk's row in G, β and their gradients.
  GPTC_HOST_DEVICE int64_t gateOf(const DeltaChunk &chunk, int row) const {
    return (chunk.firstRow + row) * shape.heads + chunk.head;
  }

  struct Gates {
    float decay, beta;
  };
  /// A document's first token forgets the whole state. Padding, and rows past the chunk's end,
  /// leave the state as it is.
  GPTC_HOST_DEVICE Gates gatesOf(const DeltaChunk &chunk, int row) const {
    const int token = static_cast<int>(chunk.index) * GatedDeltaRuleShape::chunkRows + row;
    if (row >= chunk.rows || boundaries.isPadding(token))
      return {1, 0};
    const bool first = boundaries.tokensBefore(chunk.firstRow + row, token) == 0;
    return {first ? 0 : expf(logDecay[gateOf(chunk, row)]), beta[gateOf(chunk, row)]};
  }

  GatedDeltaRuleShape shape;
  Boundaries boundaries;
  const void *q, *k, *v;
  const float *logDecay, *beta;
  void *o = nullptr;
  float *states = nullptr; ///< Or the cache.
  const float *savedStates = nullptr;
  const void *gradO = nullptr;
  void *gradQ = nullptr, *gradK = nullptr, *gradV = nullptr;
  float *gradLogDecay = nullptr, *gradBeta = nullptr;
};

} // namespace gptc
