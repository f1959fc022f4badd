// The ways in which the ranks along one axis can hold a value, and the conversions between them.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"

namespace gptc {

struct Sharding {
  enum Kind {
    Whole,   ///< Replicated: each rank has the full value.
    Partial, ///< The value is the sum of the ranks' local values.
    Tokens,  ///< Batch and sequence are flattened, padded with zeros and split among the ranks.
    Split    ///< Split along one dimension, as `split` describes.
  };

  // NOLINTNEXTLINE(google-explicit-constructor): a kind is a sharding, unless it is `Split`.
  Sharding(Kind kind = Whole) : kind(kind) {}
  /// `Whole` if there is no split.
  explicit Sharding(gpt::SplitAttr split) : kind(split ? Split : Whole), split(split) {}

  bool operator==(const Sharding &) const = default;

  Kind kind;
  gpt::SplitAttr split;
};

/// One contiguous range of a dimension for each rank.
inline gpt::SplitAttr cutAlong(mlir::Value whole, int64_t dimension) {
  return gpt::SplitAttr::get(whole.getContext(), dimension, gpt::shapeOf(whole)[dimension]);
}

/// One rank's part of a value.
struct Share {
  mlir::Value local;
  Sharding sharding;
};

class ShardBuilder {
public:
  /// `tokens` holds the batch size and the sequence length.
  ShardBuilder(Axes axes, int64_t ranks, llvm::ArrayRef<int64_t> tokens)
      : axes(axes), ranks(ranks), tokens(tokens) {}

  /// Whether the shape starts with the batch and the sequence.
  bool hasTokens(llvm::ArrayRef<int64_t> shape) const { return shape.take_front(2).equals(tokens); }

  /// Only the tensor ranks hold activations as `Sharding::Tokens`.
  bool splitsTokensOf(llvm::ArrayRef<int64_t> shape) const {
    return axes == Axes::Tensor && shape.size() > 2 && hasTokens(shape);
  }

  mlir::RankedTensorType localType(mlir::Value whole, const Sharding &sharding) const;

  /// Scales `split`'s segments to a dimension of `size`. Null if the ranks cannot divide them
  /// evenly.
  gpt::SplitAttr rescale(gpt::SplitAttr split, int64_t dimension, int64_t size) const;

  /// Converts `share`, this rank's part of `whole`, to the `wanted` sharding.
  mlir::Value convert(gpt::ExprBuilder &b, mlir::Value whole, const Share &share,
                      const Sharding &wanted) const;

  /// A rank's tokens, with zeros in any rows that are padding.
  mlir::Value clearPadding(gpt::Expr local) const;

  gpt::Expr gatherSplit(gpt::Expr local, gpt::SplitAttr split) const;
  gpt::Expr sliceSplit(gpt::Expr whole, gpt::SplitAttr split) const;
  /// Every rank's part of `whole`, and the inverse. Neither sends anything.
  llvm::SmallVector<mlir::Value> partsOf(gpt::Expr whole, gpt::SplitAttr split) const;
  gpt::Expr wholeOf(llvm::ArrayRef<gpt::Expr> parts, gpt::SplitAttr split) const;

  const Axes axes;
  const int64_t ranks;

private:
  llvm::SmallVector<int64_t, 2> tokens;
};

} // namespace gptc
