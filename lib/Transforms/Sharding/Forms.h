// Chooses how each op runs on the ranks of one axis, from its operands' shardings.
#pragma once

#include "Sharding.h"

namespace gptc {

/// A way to run an op on local shards: the operand shardings it needs, and those of its results.
struct Form {
  llvm::SmallVector<Sharding> operands, results;
};

/// The form in which every operand and result has one sharding. By default they are whole.
inline Form uniformForm(mlir::Operation *op, const Sharding &sharding = {}) {
  return {llvm::SmallVector<Sharding>(op->getNumOperands(), sharding),
          llvm::SmallVector<Sharding>(op->getNumResults(), sharding)};
}

/// Prefers a form that keeps a split operand split, then a form split by tokens, and finally a form
/// in which every rank does all the work. `held` must not contain `Partial`.
Form chooseForm(mlir::Operation *op, llvm::ArrayRef<Sharding> held, const ShardBuilder &shares);

/// Such an op has a weight for each column, and keeps the columns where they are.
bool isConvolution(mlir::Operation *op);

/// The relative sizes of the pieces into which users split `dimension` of `value`, as for packed
/// queries, keys and values. Empty if no user splits it. One addition, such as an adapter's, may
/// come between, and so may a convolution with its activation.
llvm::SmallVector<int64_t> findPieces(mlir::Value value, int64_t dimension, bool added = false);

/// The dimension of `shape` that starts where `dimension` of `input` does after a reshape, if any.
std::optional<int64_t> reshapedDimension(llvm::ArrayRef<int64_t> input, int64_t dimension,
                                         llvm::ArrayRef<int64_t> shape);

} // namespace gptc
