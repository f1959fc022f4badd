// The ways in which the tensor ranks can hold a value, and the conversions between them.
#pragma once

#include "gptc/Dialect/Gpt/Expr.h"

namespace gptc {

struct Sharding {
  enum Kind {
    Whole,   ///< Each rank has all of it.
    Partial, ///< It is the sum of what the ranks have.
    Tokens,  ///< The batch and sequence are one dimension, padded with zeros and cut into runs.
    Split    ///< As `split` says.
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

class ShareBuilder {
public:
  /// `tokens` is the batch and the sequence.
  ShareBuilder(int64_t ranks, llvm::ArrayRef<int64_t> tokens) : ranks(ranks), tokens(tokens) {}

  /// Whether the shape starts with the batch and the sequence.
  bool hasTokens(llvm::ArrayRef<int64_t> shape) const { return shape.take_front(2).equals(tokens); }

  mlir::RankedTensorType localType(mlir::Value whole, const Sharding &sharding) const;

  /// The same proportions on a dimension of `size`; null if the ranks cannot share that evenly.
  gpt::SplitAttr rescale(gpt::SplitAttr split, int64_t dimension, int64_t size) const;

  /// Builds the part of `whole` that a rank holds under `wanted`, from the one that it has.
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
