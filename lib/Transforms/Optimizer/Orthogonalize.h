// Muon's orthogonalization of whole matrices, with the work shared among the ranks.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"
#include "gptc/Dialect/Gpt/Origin.h"

namespace gptc {

/// For each of the `parameters`, which have `matrices`, takes this rank's part of a tensor from
/// `produce`, and gives `consume` the same part of the result. Each matrix of the result is
/// orthogonalized and scaled to AdamW's usual size. Both functions get the parameter's index.
/// `element` is the type of the iteration.
void orthogonalize(gpt::OriginBuilder &builder, gpt::ExprBuilder &b,
                   llvm::ArrayRef<gpt::StateOp> parameters, mlir::Type element,
                   llvm::function_ref<gpt::Expr(size_t)> produce,
                   llvm::function_ref<void(size_t, gpt::Expr)> consume);

} // namespace gptc
