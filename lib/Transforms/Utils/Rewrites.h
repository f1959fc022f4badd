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
/// Whether `op` runs in the backward pass. The fused loss's gradient runs with the loss instead.
inline bool runsLater(mlir::Operation *op) {
  return isBackward(op) && !llvm::isa<gpt::LinearCrossEntropyGradOp>(op);
}
/// The op's layer, and whether it is in that layer's backward pass. The head's backward pass
/// directly follows its forward pass, so the two count as one.
inline std::pair<int64_t, bool> layerAndDirectionOf(mlir::Operation *op) {
  const int64_t layer = gpt::originOf(op).getLayer();
  return {layer, layer >= 0 && isBackward(op)};
}

inline bool isOnlyAccumulated(mlir::Value value) {
  return llvm::all_of(value.getUsers(), llvm::IsaPred<gpt::AccumulateOp>);
}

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

/// Gives the module's mesh `ranks` along one axis, and declares the input that `readRank` reads.
/// Reports an error unless that makes the axis larger than 1 for the first time.
mlir::LogicalResult addAxis(mlir::ModuleOp module, Axes axis, int ranks);
gpt::Expr readRank(gpt::ExprBuilder &b, Axes axis);

/// The words of a `RandomKey` that say which part of a tensor it is for.
enum class KeyWord { FirstSample = 3, Part = 4 };
/// A copy of `key` in which a word w has become w × `factor` + `addend`.
mlir::Value changeKey(gpt::Expr key, KeyWord word, int64_t factor, gpt::Expr addend);
/// Tells an attention op, or its gradient, that it now has only part `part` of its heads, of
/// `parts`. Other ops stay as they are. The builder must be before `op`.
void takePartOfHeads(mlir::Operation *op, gpt::Expr part, int64_t parts);

/// The FLOPs of a fusion barrier with a dimension rule, such as a product or attention; else 0.
double productFlopsOf(mlir::Operation *op);

/// `roots`, and the ops that they need through values for which `follows` is true, in order.
llvm::SmallVector<mlir::Operation *> withSources(llvm::ArrayRef<mlir::Operation *> roots,
                                                 llvm::function_ref<bool(mlir::Value)> follows);

/// For ops, in order, that are to be rebuilt at the position of the last one. Returns the other ops
/// before that position that need a result for which `comesLate` is true, and so must follow it.
/// Fails if `part` needs such a result, or one of those ops.
mlir::FailureOr<llvm::SmallVector<mlir::Operation *>>
findFollowers(llvm::ArrayRef<mlir::Operation *> part,
              llvm::function_ref<bool(mlir::Value)> comesLate);
void moveAfter(llvm::ArrayRef<mlir::Operation *> followers, mlir::Operation *position);

/// Each state that has an `init`, and the first of the two random sites that it may draw from. They
/// cannot clash with dropout's, since dropout never runs at step 0.
llvm::SmallVector<std::pair<gpt::StateOp, int64_t>> findInitialSites(mlir::ModuleOp module);

/// The `count` of a step's targets if the gradient's `norm` is finite, and else 0. The step changes
/// the state only if this is positive.
gpt::Expr countIfFinite(gpt::ExprBuilder &b, mlir::Value norm, mlir::Value count, mlir::Value zero);

/// Declares a state, before the module's functions.
gpt::StateOp declareState(mlir::ModuleOp module, gpt::Kind kind, const llvm::Twine &name,
                          mlir::Type type);

/// Appends an entry point that does nothing yet.
mlir::func::FuncOp addEntryPoint(mlir::ModuleOp module, llvm::StringRef name);

/// Where `micro` keeps the step's summed loss until `last` reports it.
inline constexpr llvm::StringLiteral lossSumName = "loss_sum";

} // namespace gptc
