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

bool isBackward(mlir::Operation *op);

/// The tensor whose memory `value` is a part of.
mlir::Value rootOf(mlir::Value value);
int64_t bytesOf(mlir::Value tensor);

/// Sizes of `step` that add up to `total`, with a ragged last one.
llvm::SmallVector<int64_t> cutInto(int64_t total, int64_t step);
/// The limit on the tile count. Each tile adds launches, so tiles may exceed the requested size.
inline constexpr int64_t maxTiles = 16;

/// Whether `op` is a fusion barrier, which no generated kernel can span.
bool isFusionBarrier(mlir::Operation *op);

/// Builds one collective that moves each state in `from` into the matching state in `to`.
void moveStates(gpt::ExprBuilder &b, gpt::CollectiveKind kind, Axes axes,
                llvm::ArrayRef<gpt::StateOp> from, llvm::ArrayRef<gpt::StateOp> to);

/// The state that `state`'s `of` attribute names, or `state` itself if there is none.
gpt::StateOp parameterOf(gpt::StateOp state, const mlir::SymbolTable &symbols);

gpt::Expr readTensorRank(gpt::ExprBuilder &b);

/// Declares a state, before the module's functions.
gpt::StateOp declareState(mlir::ModuleOp module, gpt::Kind kind, const llvm::Twine &name,
                          mlir::Type type);

/// Appends an entry point that does nothing yet.
mlir::func::FuncOp addEntryPoint(mlir::ModuleOp module, llvm::StringRef name);

/// Where `micro` keeps the step's summed loss until `last` reports it.
inline constexpr llvm::StringLiteral lossSumName = "loss_sum";

} // namespace gptc
