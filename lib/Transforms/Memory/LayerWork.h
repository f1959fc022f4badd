// What the passes that recompute need to know about an op.
#pragma once

#include "lib/Transforms/Utils/Rewrites.h"

namespace gptc {

/// The layer whose forward pass `op` belongs to, or -1.
inline int64_t forwardLayerOf(mlir::Operation *op) {
  const gpt::OriginAttr origin = gpt::originOf(op);
  return origin.getPhase() == gpt::Phase::Forward ? origin.getLayer() : -1;
}

/// Whether `value` is a layer's forward result that may be recomputed. Expert choices may not be:
/// a score that differed in its last bit could reorder every row.
inline bool isLayerWork(mlir::Value value) {
  mlir::Operation *op = value.getDefiningOp();
  return op && forwardLayerOf(op) >= 0 && !llvm::isa<gpt::ReadOp, gpt::ConstantOp>(op) &&
         llvm::all_of(op->getResults(), gpt::isFloat);
}

/// Copies a forward op into the backward pass, at the builder's position.
inline mlir::Operation *redoForward(gpt::OriginBuilder &builder, mlir::Operation *op,
                                    mlir::IRMapping &copies) {
  const gpt::OriginAttr origin = gpt::originOf(op);
  builder.setOrigin(gpt::Phase::Backward, origin.getName(), origin.getLayer());
  return builder.clone(*op, copies);
}

} // namespace gptc
