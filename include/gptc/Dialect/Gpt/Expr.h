// Lets gradients and decompositions be written as formulas.
#pragma once

#include "gptc/Dialect/Gpt/Ops.h"

namespace gptc::gpt {

/// A tensor value with the builder that emits arithmetic on it. Arithmetic widens 16-bit operands,
/// so a formula's intermediate values are f32 whether or not it is fused.
class Expr : public mlir::Value {
public:
  Expr(ExprBuilder &builder, mlir::Value value) : mlir::Value(value), builder(&builder) {}

  ExprBuilder &getBuilder() const { return *builder; }
  /// An i32 constant if this tensor holds integers, and otherwise an f32 one.
  Expr constant(double value) const;

  template <typename Op>
  Expr apply() const;
  template <typename Op>
  Expr apply(mlir::Value rhs) const;

  Expr reduce(Reduction reduction) const;
  Expr rowMean() const;
  /// The sum of all rows, in f32.
  Expr sumRows() const;
  /// The sum of all elements, as an f32 scalar.
  Expr total() const;
  /// Undoes a broadcast: sums this gradient down to the operand's `shape`.
  Expr sumTo(llvm::ArrayRef<int64_t> shape) const;
  Expr reshape(llvm::ArrayRef<int64_t> shape) const;
  Expr convert(mlir::Type element) const;
  Expr widen() const;
  /// Pads the first dimension to `size` with trailing zeros.
  Expr padTo(int64_t size) const;
  /// Keeps the first `size` indices of the first dimension.
  Expr takeFirst(int64_t size) const;
  llvm::SmallVector<Expr, 3> split(int64_t dimension, llvm::ArrayRef<int64_t> sizes) const;
  /// Whether this is a concatenation of `count` equal ranges of columns.
  bool isJoinedFrom(int64_t count) const;
  /// Splits the columns into `count` equal ranges. If this is a concatenation of such ranges,
  /// returns the original pieces, so that their users can fuse with their producers.
  llvm::SmallVector<Expr, 3> splitColumns(int64_t count) const;

private:
  ExprBuilder *builder;
};

class ExprBuilder {
public:
  ExprBuilder(mlir::OpBuilder &ops, mlir::Location location) : ops(ops), location(location) {}

  Expr operator()(mlir::Value value) { return {*this, value}; }

  template <typename Op, typename... Arguments>
  Op create(Arguments &&...arguments) {
    return Op::create(ops, location, std::forward<Arguments>(arguments)...);
  }
  template <typename Op, typename... Arguments>
  Expr make(Arguments &&...arguments) {
    return {*this, create<Op>(std::forward<Arguments>(arguments)...).getResult()};
  }

  Expr constant(double value, mlir::Type element, bool late = false);
  /// Each element's column index as an f32, which represents any column index exactly.
  Expr columnsLike(mlir::Value tensor);
  Expr constant(double value) { return constant(value, ops.getF32Type()); }
  Expr filled(mlir::RankedTensorType type, double value);
  Expr iota(llvm::ArrayRef<int64_t> shape, int64_t dimension);
  Expr uniform(llvm::ArrayRef<int64_t> shape, mlir::Value key, int64_t site,
               RandomSliceAttr slice = nullptr);
  Expr where(mlir::Value lhs, Comparison comparison, mlir::Value rhs, mlir::Value chosen,
             mlir::Value otherwise);
  Expr concat(mlir::ValueRange pieces, int64_t dimension);

  /// The result has `shape`.
  Expr collective(CollectiveKind kind, Axes axes, mlir::Value input, llvm::ArrayRef<int64_t> shape);

  /// The type with `element`s that all of `values` broadcast to.
  static mlir::RankedTensorType broadcastType(mlir::ValueRange values, mlir::Type element);

  mlir::OpBuilder &ops;
  mlir::Location location; ///< Of the ops that are built next.
};

template <typename Op>
Expr Expr::apply() const {
  const mlir::Value input = widen();
  return builder->make<Op>(input.getType(), input);
}

template <typename Op>
Expr Expr::apply(mlir::Value rhs) const {
  const auto type = ExprBuilder::broadcastType({*this, rhs}, builder->ops.getF32Type());
  // Widen straight to the result's shape, so that a broadcast row (such as a norm's gain) is
  // converted inside the kernel that uses it.
  const auto widened = [&](mlir::Value operand) {
    return isHalf(operand) ? builder->make<ConvertOp>(type, operand) : operand;
  };
  const mlir::Value lhs = widened(*this);
  return builder->make<Op>(type, lhs, widened(rhs));
}

Expr operator-(Expr x);
Expr operator+(Expr lhs, Expr rhs);
Expr operator-(Expr lhs, Expr rhs);
Expr operator*(Expr lhs, Expr rhs);
Expr operator/(Expr lhs, Expr rhs);
Expr operator+(Expr lhs, double rhs);
Expr operator-(double lhs, Expr rhs);
Expr operator*(Expr lhs, double rhs);
Expr operator/(double lhs, Expr rhs);

/// x × a norm's gain, or x × (1 + gain) if the gain is zero-centered.
Expr timesGain(Expr x, Expr gain, bool zeroCentered);

} // namespace gptc::gpt
