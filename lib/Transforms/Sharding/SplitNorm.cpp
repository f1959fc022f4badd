// The formulas of NormOps.cpp, split at each row sum by an all-reduce. No full-width intermediate
// is used on both sides of an all-reduce, since it would have to be stored.
#include "SplitNorm.h"

using namespace mlir;

namespace gptc {

using gpt::Expr;

static Expr sumWholeRows(Expr x) {
  const Expr local = x.reduce(gpt::Reduction::Sum);
  return x.getBuilder().collective(gpt::CollectiveKind::AllReduce, Axes::Tensor, local,
                                   gpt::shapeOf(local));
}

SplitNorm::SplitNorm(gpt::ExprBuilder &b, Value input, int64_t ranks)
    : input(input), squares(sumWholeRows(b(input) * b(input))),
      columns(static_cast<double>(gpt::shapeOf(input).back() * ranks)) {}

Expr SplitNorm::scale(gpt::ExprBuilder &b, const APFloat &epsilon) const {
  return 1.0 / (b(squares) * (1 / columns) + epsilon.convertToDouble()).apply<gpt::SqrtOp>();
}

Value SplitNorm::forward(gpt::ExprBuilder &b, Value gain, gpt::RmsNormOp norm) const {
  return gpt::timesGain(b(input) * scale(b, norm.getEpsilon()), b(gain), norm.getZeroCentered())
      .convert(gpt::typeOf(input).getElementType());
}

std::pair<Value, Value> SplitNorm::backward(gpt::ExprBuilder &b, Value gain, Value gradient,
                                            gpt::NormGradOp norm) const {
  const auto scaled = [&] { return gpt::timesGain(b(gradient), b(gain), norm.getZeroCentered()); };
  const Expr products = sumWholeRows(scaled() * b(input));
  const Expr factor = scale(b, norm.getEpsilon());
  const Expr normalized = b(input) * factor;
  const Expr along = normalized * (products * (1 / columns) * factor);
  const Expr inputGradient = (scaled() - along) * factor;
  return {inputGradient.convert(gpt::typeOf(input).getElementType()),
          (b(gradient) * normalized).sumRows()};
}

} // namespace gptc
