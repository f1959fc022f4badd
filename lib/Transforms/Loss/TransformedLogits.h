// The transform of a fused loss, applied to one chunk's logits, and its gradient.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"
#include "gptc/Dialect/Gpt/Origin.h"

namespace gptc {

class TransformedLogits {
public:
  TransformedLogits(gpt::OriginBuilder &builder, mlir::Region &transform, gpt::Expr raw,
                    mlir::ValueRange extras);

  /// Returns the raw logits' gradient, or null after an error. The extras' gradients go to
  /// `extraGradients` unsummed, because adding two sums over rows would end the kernel.
  mlir::Value propagate(mlir::Value gradient);

  gpt::Expr logits;
  llvm::SmallVector<std::pair<size_t, mlir::Value>> extraGradients;

private:
  gpt::OriginBuilder &builder;
  gpt::Expr raw;
  mlir::ValueRange extras;
};

} // namespace gptc
