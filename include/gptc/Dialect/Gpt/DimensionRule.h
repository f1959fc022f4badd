// How the dimensions of an op's tensors relate to one another.
#pragma once

#include "mlir/IR/Operation.h"

namespace gptc::gpt {

enum class FactorKind {
  Parallel,    ///< Splitting the factor gives independent pieces.
  Reduced,     ///< Splitting the factor gives partial results.
  Unsplittable ///< Every piece would need data from the other pieces.
};

struct Factor {
  int64_t size;
  FactorKind kind;
};

/// Each dimension of each tensor is a product of the op's factors. A dimension without factors has
/// size 1, or belongs to a tensor that is never split.
struct DimensionRule {
  using Dimension = llvm::SmallVector<int, 2>;
  using Tensor = llvm::SmallVector<Dimension, 4>;

  llvm::SmallVector<Factor, 4> factors;
  llvm::SmallVector<Tensor, 4> tensors; ///< The operands, then the results.
  /// Multiply-adds of two activations per point of the iteration space, ignoring any mask.
  int64_t activationProducts = 0;
  double unmaskedShare = 1; ///< The share of those multiply-adds that a mask leaves to be done.
  /// The op visits 1 / `sparsity` of its iteration space, as when each row uses only one expert.
  int64_t sparsity = 1;

  /// Checks `op` against a rule such as "*k,nk,n->*n". A letter is a factor, `*` the same leading
  /// dimensions everywhere, `(kg)` a product, a digit a fixed size, and `_` a tensor that is not
  /// checked. Trailing operands may be absent. A factor that no result has is reduced, unless
  /// `unsplittable` lists it. Factors are numbered: `*` first, then by appearance.
  static llvm::FailureOr<DimensionRule> parse(mlir::Operation *op, llvm::StringRef rule,
                                              llvm::StringRef unsplittable);

  /// The rule of an op whose operands broadcast to its result, or of one with no result.
  static llvm::FailureOr<DimensionRule> broadcasting(mlir::Operation *op);

  /// The sizes of the factors that can be split: the space that a primitive iterates over.
  llvm::SmallVector<int64_t> getDomain() const;
  /// The points that the op visits, for each sequence if the batch is not bound.
  double countPoints() const;
};

} // namespace gptc::gpt
