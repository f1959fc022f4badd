// Small rewrites that several passes share.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"
#include "gptc/Dialect/Gpt/Origin.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace gptc {

/// Erases the ops of `block` whose results nothing needs.
void eraseDeadOps(mlir::Block &block);

/// Builds `op`'s decomposition, with results of `op`'s own types.
llvm::SmallVector<mlir::Value> decompose(gpt::Decomposable op, mlir::OpBuilder &builder);

/// Declares a state, before the module's functions.
gpt::StateOp declareState(mlir::ModuleOp module, gpt::Kind kind, const llvm::Twine &name,
                          mlir::Type type);

/// Appends an entry point that does nothing yet.
mlir::func::FuncOp addEntryPoint(mlir::ModuleOp module, llvm::StringRef name);

/// Where `micro` keeps the step's summed loss until `last` reports it.
inline constexpr llvm::StringLiteral lossSumName = "loss_sum";

} // namespace gptc
