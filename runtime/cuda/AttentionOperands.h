// The extents of an attention call's operands, for code that treats them all alike.
#pragma once

#include "support/KernelShapes.h"

#include <vector>

namespace gptc::cuda {

struct AttentionOperand {
  int64_t stride, width; ///< Of a token's row, in elements.
  ElementType type;

  int64_t bytes(int64_t rows) const { return rows * stride * elementBytes(type); }
};

/// The inputs and then the outputs. Statistics are dense, so any rows of `heads` span them.
struct AttentionOperands {
  explicit AttentionOperands(const AttentionShape &shape) : inputs(shape.tensorInputs()) {
    const auto ofQueries = [&](int64_t stride) {
      return AttentionOperand{stride, shape.heads * shape.headSize, shape.type};
    };
    const auto ofKeys = [&](int64_t stride) {
      return AttentionOperand{stride, shape.keyHeads * shape.headSize, shape.type};
    };
    all = {ofQueries(shape.strideQ),
           ofKeys(shape.strideK),
           ofKeys(shape.strideV),
           ofQueries(shape.strideO),
           {shape.heads, shape.heads, ElementType::F32}};
    if (shape.backward)
      all.insert(all.end(), {ofQueries(shape.strideGradO), ofQueries(shape.strideGradQ),
                             ofKeys(shape.strideGradK), ofKeys(shape.strideGradV)});
  }

  size_t inputs;
  std::vector<AttentionOperand> all;
};

} // namespace gptc::cuda
