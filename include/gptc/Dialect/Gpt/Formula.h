// Applies the formula of a `gpt.objective` or a `gpt.optimizer` to tensors.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"
#include "mlir/IR/IRMapping.h"

namespace gptc::gpt {

/// The one slot of a parameter that Muon updates.
inline constexpr llvm::StringLiteral muonSlot = "muon_momentum";

/// Builds each op of `formula` whose operands `values` has, unless it has the op's result already.
/// So a first call with some arguments builds what later calls with the others share. Returns the
/// yielded values, with null for those that still lack an argument.
llvm::SmallVector<mlir::Value> applyFormula(ExprBuilder &b, mlir::Block &formula,
                                            mlir::IRMapping &values);

} // namespace gptc::gpt
