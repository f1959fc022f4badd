// Builds one rank's version of an entry point. Each op's is built just before it, and the originals
// are erased at the end.
#pragma once

#include "Forms.h"
#include "gptc/Dialect/Gpt/Origin.h"

namespace gptc {

class LocalProgram {
public:
  LocalProgram(ShardBuilder shares, mlir::Location location)
      : shares(std::move(shares)), builder(location.getContext()), b(builder, location) {}
  virtual ~LocalProgram() = default;

  void rewriteAll(mlir::Block &entry);

protected:
  virtual void rewrite(mlir::Operation *op) = 0;
  /// Rewrites an op that is to be erased with the others.
  void visit(mlir::Operation *op);

  /// Reduces a partial value once for all its later uses. The tensor ranks reduce-scatter an
  /// activation by tokens, which is sequence parallelism.
  Sharding settle(mlir::Value value);
  /// Returns `value` in the `wanted` sharding. The backward pass repeats the conversion, so that
  /// only a rank's own tokens are saved for it.
  mlir::Value get(mlir::Value value, const Sharding &wanted);
  /// Builds the rank's version of `op`.
  mlir::Operation *apply(mlir::Operation *op, const Form &form);
  /// If `local` is a product with partial results, adds its bias once, after they are summed.
  void addBiasOnce(mlir::Operation *op, mlir::Operation *local);

  const ShardBuilder shares;
  gpt::OriginBuilder builder;
  gpt::ExprBuilder b;
  bool backward = false;
  llvm::DenseMap<mlir::Value, Share> current;

private:
  llvm::DenseMap<std::tuple<mlir::Value, int, mlir::Attribute>, mlir::Value> converted;
  llvm::SmallVector<mlir::Operation *> originals;
};

/// The read of the tokens that an entry point takes, or null.
gpt::ReadOp findTokens(mlir::Block &entry);
/// Whether the context ranks each take a part of these tokens. Those of a cache are too few.
bool isSplitByContext(gpt::ReadOp tokens);

} // namespace gptc
