// The ways in which the tensor ranks can hold a value, and the conversions between them.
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

/// One rank's part of a value.
struct Share {
  mlir::Value local;
  Sharding sharding;
};

class ShardBuilder {
public:
  /// `tokens` holds the batch size and the sequence length.
  ShardBuilder(int64_t ranks, llvm::ArrayRef<int64_t> tokens) : ranks(ranks), tokens(tokens) {}

  /// Whether the shape starts with the batch and the sequence.
  bool hasTokens(llvm::ArrayRef<int64_t> shape) const { return shape.take_front(2).equals(tokens); }

  mlir::RankedTensorType localType(mlir::Value whole, const Sharding &sharding) const;

  /// Scales `split`'s segments to a dimension of `size`. Null if the ranks cannot divide them
  /// evenly.
  gpt::SplitAttr rescale(gpt::SplitAttr split, int64_t dimension, int64_t size) const;

  /// Converts `share`, this rank's part of `whole`, to the `wanted` sharding.
  mlir::Value convert(gpt::ExprBuilder &b, mlir::Value whole, const Share &share,
                      const Sharding &wanted) const;

  /// A rank's tokens, with zeros in any rows that are padding.
  mlir::Value clearPadding(gpt::Expr local) const;

  const int64_t ranks;

private:
  gpt::Expr gatherSplit(gpt::Expr local, gpt::SplitAttr split) const;
  gpt::Expr sliceSplit(gpt::Expr whole, gpt::SplitAttr split) const;

  llvm::SmallVector<int64_t, 2> tokens;
};

} // namespace gptc
