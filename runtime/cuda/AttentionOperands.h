// The extents of an attention call's operands, for code that treats them all alike.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/KernelShapes.h"

#include <vector>

namespace gptc::cuda {

struct AttentionOperand {
  int64_t stride, width; ///< The stride and the width of a token's row, in elements.
  int64_t keyHeadStride; ///< The distance in elements between the data of consecutive key heads.
  ElementType type;

  /// `row` must be the first row of a sequence.
  int64_t offsetBytes(int64_t row, int64_t keyHead) const {
    return (row * stride + keyHead * keyHeadStride) * elementBytes(type);
  }
};

/// Lists the inputs and then the outputs. The statistics are [sequences, heads, tokens], but dense,
/// so treating them as one row of `heads` floats per token covers the same memory. A call with
/// documents, sinks or dropout has more operands, which are left out.
struct AttentionOperands {
  static constexpr size_t statistics = 4;

  explicit AttentionOperands(const AttentionShape &shape) : inputs(shape.tensorInputs()) {
    const int64_t group = shape.heads / shape.keyHeads, keySize = shape.headSize,
                  valueSize = shape.valueSize;
    const auto ofQueries = [&](int64_t stride, int64_t size) {
      return AttentionOperand{stride, shape.heads * size, group * size, shape.type};
    };
    const auto ofKeys = [&](int64_t stride, int64_t size) {
      return AttentionOperand{stride, shape.keyHeads * size, size, shape.type};
    };
    all = {ofQueries(shape.strideQ, keySize),
           ofKeys(shape.strideK, keySize),
           ofKeys(shape.strideV, valueSize),
           ofQueries(shape.strideO, valueSize),
           {shape.heads, shape.heads, group * shape.sequence, ElementType::F32}};
    if (shape.backward)
      all.insert(all.end(),
                 {ofQueries(shape.strideGradO, valueSize), ofQueries(shape.strideGradQ, keySize),
                  ofKeys(shape.strideGradK, keySize), ofKeys(shape.strideGradV, valueSize)});
  }

  void *addressIn(const Call &call, size_t operand) const {
    return operand < inputs ? const_cast<void *>(call.inputs[operand])
                            : call.outputs[operand - inputs];
  }

  size_t inputs;
  std::vector<AttentionOperand> all;
};

} // namespace gptc::cuda
