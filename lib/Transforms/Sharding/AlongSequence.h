// The ops that mix a sequence's tokens head by head, such as attention.
#pragma once

#include "gptc/Dialect/Gpt/Ops.h"

namespace gptc {

inline bool runsAlongSequence(mlir::Operation *op) {
  return llvm::isa<gpt::AttentionOp, gpt::AttentionGradOp, gpt::CausalConvOp, gpt::CausalConvGradOp,
                   gpt::CausalConvWeightGradOp, gpt::GatedDeltaRuleOp, gpt::GatedDeltaRuleGradOp>(
      op);
}

/// Marks such an op whose tensors are one context rank's tokens, until `gpt-exchange-heads`.
inline constexpr llvm::StringLiteral overContextAttrName = "gpt.over_context";

/// The dimension of a tensor that starts with `factor`, if there is one.
inline std::optional<int64_t> dimensionOf(const gpt::DimensionRule::Tensor &tensor, int factor) {
  for (auto [dimension, factors] : llvm::enumerate(tensor))
    if (!factors.empty() && factors.front() == factor)
      return dimension;
  return std::nullopt;
}

/// Whether the tensor is a recurrent op's states, which only its gradient can make sense of.
inline bool isRecurrentStates(mlir::Value tensor) {
  auto op = tensor.getDefiningOp<gpt::GatedDeltaRuleOp>();
  return op && tensor == op.getStates();
}

} // namespace gptc
