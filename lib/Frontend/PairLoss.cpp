// A row of the batch holds a few preference pairs, each as two documents. The input `answers`
// numbers those, so that a masked sum along the row gives each answer's log-probability, and no op
// mixes sequences.
#include "Objectives.h"

#include "gptc/Dialect/Gpt/Formula.h"
#include "support/base/Error.h"
#include "support/contract/BatchInputs.h"

using namespace mlir;

namespace gptc {
namespace {

/// The most pairs that a row can hold. A balancing loss or bias counts the padding too, so with one
/// of those the number of rows must not depend on the layout, and each pair has its own.
int64_t pairsInRow(func::FuncOp forward) {
  constexpr int64_t shortestPair = 32, most = 32;
  const WalkResult found = forward.walk([](Operation *op) {
    auto metric = dyn_cast<gpt::MetricOp>(op);
    return (metric && !metric.getWeight().isZero()) || isa<gpt::BalanceBiasOp>(op)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  const int64_t sequence = gpt::shapeOf(forward.getArgument(0)).back();
  return found.wasInterrupted() ? 1 : std::clamp<int64_t>(sequence / shortestPair, 1, most);
}

Value addBatchInput(func::FuncOp forward, StringRef name, Type type) {
  Builder builder(forward.getContext());
  const NamedAttribute input =
      builder.getNamedAttr(gpt::inputAttrName, builder.getStringAttr(name));
  std::ignore = forward.insertArgument(forward.getNumArguments(), type,
                                       builder.getDictionaryAttr(input), forward.getLoc());
  return forward.getArguments().back();
}

} // namespace

ArrayRef<StringRef> objectiveInputs() {
  static constexpr StringRef names[] = {
      "chosen",          "rejected", "chosen_reference", "rejected_reference", "chosen_length",
      "rejected_length", "beta"};
  return names;
}

void addPairLoss(func::FuncOp forward, gpt::ObjectiveOp objective, CompileConfig config) {
  using enum gpt::Comparison;
  if (!config[keys::data::maskDocuments])
    throw InputError(strFormat("'{}' is false, so a rejected answer would see the chosen one; "
                               "remove the key",
                               keys::data::maskDocuments));
  removeDropout(forward);
  Operation *end = forward.front().getTerminator();
  OpBuilder builder(end);
  gpt::ExprBuilder b(builder, end->getOperand(0).getLoc());
  const Value targets = forward.getArgument(1);
  const RankedTensorType floats = gpt::inF32(targets);
  const int64_t pairs = pairsInRow(forward);
  const SmallVector<int64_t> row{ShapedType::kDynamic, 1, floats.getDimSize(1)};

  const Value losses =
      b.create<gpt::CrossEntropyOp>(floats, Type(), end->getOperand(1), targets, nullptr, nullptr)
          .getLoss();
  const gpt::Expr logProbs = -b(losses), zero = b.constant(0), one = b.constant(1);
  const gpt::Expr answers = b(addBatchInput(forward, answersInput, targets.getType()))
                                .reshape(row)
                                .convert(builder.getF32Type());
  const auto sumOver = [&](bool rejected, gpt::Expr tokens) {
    const gpt::Expr pair =
        b.iota({ShapedType::kDynamic, pairs, 1}, 1).convert(builder.getF32Type());
    const gpt::Expr answer = pair * 2.0 + static_cast<double>(rejected);
    return b
        .where(answers, Equal, answer, gpt::shapeOf(tokens).empty() ? tokens : tokens.reshape(row),
               zero)
        .reduce(gpt::Reduction::Sum);
  };
  const Value sums[] = {sumOver(false, logProbs), sumOver(true, logProbs)};
  b.create<gpt::OutputOp>(states::answerLogProbs, b.concat(sums, 1));

  Value references;
  IRMapping values;
  Block &formula = *objective.getBody();
  for (auto [name, argument] : llvm::zip_equal(objective.getInputs().getAsValueRange<StringAttr>(),
                                               formula.getArguments())) {
    const bool rejected = name.starts_with("rejected");
    Value input = sums[rejected];
    if (name == "beta") {
      input = b.constant(config[keys::dpo::beta]);
    } else if (name.ends_with("_length")) {
      const gpt::Expr counted = b.where(targets, Less, b(targets).constant(0), zero, one);
      input = sumOver(rejected, counted).apply<gpt::MaxOp>(one);
    } else if (name.ends_with("_reference")) {
      references = references ? references : addBatchInput(forward, referencesInput, floats);
      input = sumOver(rejected, b(references));
    }
    values.map(argument, input);
  }
  const gpt::Expr tokens = sumOver(false, one);
  const auto total = [&](Value ofPair) {
    return b.where(zero, Less, tokens, ofPair, zero).total();
  };
  const SmallVector<Value> results = gpt::applyFormula(b, formula, values);
  for (auto [name, value] : llvm::zip_equal(objective.getMetrics().getAsValueRange<StringAttr>(),
                                            llvm::drop_begin(results)))
    b.create<gpt::MetricOp>(builder.getStringAttr(name), total(value), nullptr,
                            builder.getUnitAttr());
  end->setOperand(0, total(results.front()));
}

} // namespace gptc
