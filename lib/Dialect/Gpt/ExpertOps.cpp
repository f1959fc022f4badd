// Mixture-of-experts ops. Rows move only by gathers, forward and backward, so no sum needs atomics.
#include "gptc/Dialect/Gpt/Expr.h"
#include "support/contract/ExpertShapes.h"

#include <limits>

using namespace mlir;

namespace gptc::gpt {

using enum Comparison;

namespace {

/// One [batch, sequence, choices, 1] for each field of `RowOrder`.
struct Order {
  explicit Order(const SmallVector<Expr, 3> &fields)
      : rowOfChoice(fields[0]), choiceOfRow(fields[1]), tokenOfRow(fields[2]) {}
  Order(ExprBuilder &b, Value order) : Order(b(order).split(3, {1, 1, 1})) {}

  Expr rowOfChoice, choiceOfRow, tokenOfRow;
};

SmallVector<Expr, 3> eachColumn(Expr x) {
  return x.split(typeOf(x).getRank() - 1, SmallVector<int64_t>(columnsOf(shapeOf(x)), 1));
}

Expr asTable(Expr x) { return x.reshape({rowsOf(shapeOf(x)), columnsOf(shapeOf(x))}); }

/// `ids` end in a dimension of 1. With `mayMiss`, an id outside the table gives zeros.
Expr lookUp(Expr table, Expr ids, bool mayMiss = false) {
  const Type type = withColumns(ids, shapeOf(table).back()).clone(typeOf(table).getElementType());
  const Value shard = mayMiss ? Value(ids.constant(0)) : Value();
  return table.getBuilder().make<EmbeddingOp>(type, table, ids, shard, nullptr);
}

/// Whether some choices of this order have no row.
bool dropsChoices(Value order) {
  auto sort = order.getDefiningOp<SortChoicesOp>();
  return sort && sort.getDropsLast();
}

/// In each row, the sum of `values[j]` at column `choices[j]`, over j.
Expr scatterColumns(Expr columns, ArrayRef<Expr> choices, ArrayRef<Expr> values) {
  ExprBuilder &b = columns.getBuilder();
  Value sum;
  for (auto [choice, value] : llvm::zip_equal(choices, values)) {
    const Expr term =
        b.where(columns, Equal, choice.convert(b.ops.getF32Type()), value, b.constant(0));
    sum = sum ? b(sum) + term : term;
  }
  return b(sum);
}

FailureOr<DimensionRule> groupedRule(Operation *op, StringRef text, Value counts) {
  FailureOr<DimensionRule> rule = DimensionRule::parse(op, text, "btce");
  if (succeeded(rule))
    rule->sparsity = shapeOf(counts).front();
  return rule;
}

constexpr StringLiteral forwardRule = "btck,(en)k,e,(en)->btcn";

/// Kernels index memory with the order and the counts, so only `gpt.sort_choices` may produce them.
LogicalResult verifySorted(Operation *op, Value value, StringRef name) {
  if (auto own = value.getDefiningOp<SplitOp>();
      own && value == own.getPieces().front() && dropsChoices(own.getInput()))
    return success();
  if (!value.getDefiningOp<SortChoicesOp>())
    return op->emitOpError() << "needs its " << name << " straight from gpt.sort_choices";
  return success();
}

constexpr int64_t maxChoices = 64; // Each choice adds two sweeps to the kernel.
constexpr double minusInfinity = -std::numeric_limits<double>::infinity();

LogicalResult verifyChoices(Operation *op, int64_t candidates) {
  const int64_t choices = columnsOf(shapeOf(op->getResult(0)));
  const int64_t most = std::min(candidates, maxChoices);
  if (choices < 1 || choices > most)
    return op->emitOpError() << "makes " << choices << " choices, expected 1 to " << most;
  return success();
}

/// The `count` highest values of each row in descending order, and their columns as floats.
struct Best {
  Best(Expr rows, int64_t count) : allColumns(rows.getBuilder().columnsLike(rows)) {
    ExprBuilder &b = rows.getBuilder();
    const Expr last = b.constant(static_cast<double>(1 - columnsOf(shapeOf(rows))));
    const Expr taken = b.constant(minusInfinity);
    while (std::ssize(values) < count) {
      const Expr value = values.emplace_back(rows.reduce(Reduction::Max));
      // A row of NaN chooses the last column, so a choice always names an expert.
      const Expr column = columns.emplace_back(
          -b.where(value, LessEqual, rows, -allColumns, last).reduce(Reduction::Max));
      rows = b.where(allColumns, Equal, column, taken, rows);
    }
  }

  /// The results of a top-k op, from one gate for each choice.
  SmallVector<Value> withGates(ValueRange gates) const {
    ExprBuilder &b = allColumns.getBuilder();
    const auto choices = llvm::map_to_vector(
        columns, [&](Expr column) -> Value { return column.convert(b.ops.getI32Type()); });
    const int64_t dimension = typeOf(allColumns).getRank() - 1;
    return {b.concat(gates, dimension), b.concat(choices, dimension)};
  }

  Expr allColumns;
  SmallVector<Expr> values, columns;
};

/// Sets each row to -∞ outside its `kept` best groups of columns. A group is a row of its own here,
/// so the code does not grow with the number of groups.
Expr keepBestGroups(Expr rows, int64_t groups, int64_t kept) {
  ExprBuilder &b = rows.getBuilder();
  const int64_t count = rowsOf(shapeOf(rows));
  const Expr grouped = rows.reshape({count * groups, columnsOf(shapeOf(rows)) / groups});
  const Best two(grouped, 2);
  const Best best((two.values[0] + two.values[1]).reshape({count, groups}), kept);
  const Expr isKept =
      scatterColumns(best.allColumns, best.columns, SmallVector<Expr>(kept, b.constant(1)))
          .reshape({count * groups, 1});
  const Expr zero = b.constant(0);
  return b.where(zero, Less, isKept, grouped, b.constant(minusInfinity)).reshape(shapeOf(rows));
}

/// What the gradient of a top-k op is made of.
struct GateTerms {
  template <typename Op>
  GateTerms(ExprBuilder &b, Op op) : sum(b.constant(0)) {
    gates = eachColumn(b(op.getGates()));
    choices = eachColumn(b(op.getChoices()));
    for (auto [gate, gradient] : llvm::zip_equal(gates, eachColumn(b(op.getGradient()))))
      sum = sum + terms.emplace_back(gate * gradient);
  }

  SmallVector<Expr, 3> gates, choices;
  SmallVector<Expr, 3> terms; ///< Each gate times its gradient.
  Expr sum;                   ///< Of the terms.
};

} // namespace

LogicalResult TopKOp::verify() { return verifyChoices(*this, columnsOf(shapeOf(getScores()))); }

SmallVector<Value> TopKOp::decompose(ExprBuilder &b) {
  const Expr scores = b(getScores()).widen();
  const Best best(scores, columnsOf(shapeOf(getGates())));
  const Expr shift = getSoftmaxFirst() ? scores.reduce(Reduction::LogSumExp) : best.values.front();
  SmallVector<Value> gates;
  Expr sum = b.constant(0);
  for (const Expr score : best.values)
    sum = sum + b(gates.emplace_back((score - shift).apply<ExpOp>()));
  if (!getSoftmaxFirst())
    for (Value &gate : gates)
      gate = b(gate) / sum;
  return best.withGates(gates);
}

LogicalResult TopKOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  gradients.ofOperands[0] =
      b.make<TopKGradOp>(inF32(getScores()), getScores(), getGates(), getChoices(),
                         gradients.ofResults[0], getSoftmaxFirst());
  return success();
}

SmallVector<Value> TopKGradOp::decompose(ExprBuilder &b) {
  // A softmax p has the gradient p × (g - Σ p g), and g is 0 wherever nothing was chosen.
  const auto [gates, choices, terms, sum] = GateTerms(b, *this);
  const Expr columns = b.columnsLike(getScores());
  const Expr probabilities = getSoftmaxFirst() ? b(getScores()).apply<SoftmaxOp>()
                                               : scatterColumns(columns, choices, gates);
  return {scatterColumns(columns, choices, terms) - probabilities * sum};
}

LogicalResult SigmoidTopKOp::verify() {
  const int64_t experts = columnsOf(shapeOf(getScores()));
  const auto groups = static_cast<int64_t>(getGroups());
  const auto kept = static_cast<int64_t>(getKeptGroups().value_or(groups));
  if (experts % groups || (kept < groups && experts < 2 * groups))
    return emitOpError() << "cannot divide " << experts << " columns into " << groups
                         << " equal groups of two or more";
  if (const int64_t most = std::min(groups, maxChoices); kept != groups && kept > most)
    return emitOpError() << "keeps " << kept << " groups, expected 1 to " << most;
  return verifyChoices(*this, experts / groups * kept);
}

SmallVector<Value> SigmoidTopKOp::decompose(ExprBuilder &b) {
  const Expr scores = b(getScores()).widen();
  Expr ranked = scores.apply<SigmoidOp>();
  if (getBias())
    ranked = ranked + b(getBias());
  if (getKeptGroups().value_or(getGroups()) < getGroups())
    ranked = keepBestGroups(ranked, static_cast<int64_t>(getGroups()),
                            static_cast<int64_t>(*getKeptGroups()));
  const Best best(ranked, columnsOf(shapeOf(getGates())));

  // Subtracting the bias again would lose a small sigmoid, so each chosen score is picked out.
  const Expr zero = b.constant(0);
  SmallVector<Value> gates;
  Expr sum = b.constant(1e-20);
  for (const Expr column : best.columns) {
    const Expr score = b.where(best.allColumns, Equal, column, scores, zero).reduce(Reduction::Sum);
    sum = sum + b(gates.emplace_back(score.apply<SigmoidOp>()));
  }
  for (Value &gate : gates)
    gate = (getNormalize() ? b(gate) / sum : b(gate)) * getScale().convertToDouble();
  return best.withGates(gates);
}

LogicalResult SigmoidTopKOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  gradients.ofOperands[0] =
      b.make<SigmoidTopKGradOp>(inF32(getScores()), getScores(), getGates(), getChoices(),
                                gradients.ofResults[0], getNormalize(), getScale());
  return success();
}

SmallVector<Value> SigmoidTopKGradOp::decompose(ExprBuilder &b) {
  // The gates are exp(y) or softmax(y) times the scale, where y = ln sigmoid(score), whose
  // derivative is sigmoid(-score).
  auto [gates, choices, terms, sum] = GateTerms(b, *this);
  if (getNormalize())
    for (auto [term, gate] : llvm::zip_equal(terms, gates))
      term = term - gate * sum * (1 / getScale().convertToDouble());
  const Expr ofLogarithms = scatterColumns(b.columnsLike(getScores()), choices, terms);
  return {ofLogarithms * (-b(getScores())).apply<SigmoidOp>()};
}

LogicalResult SortChoicesOp::verify() {
  const int64_t experts = columnsOf(shapeOf(getCounts()));
  if (experts < 1 || experts > maxExperts)
    return emitOpError() << "has " << experts << " experts, expected 1 to " << maxExperts;
  return success();
}

LogicalResult DispatchOp::verify() { return verifySorted(*this, getOrder(), "order"); }

SmallVector<Value> DispatchOp::decompose(ExprBuilder &b) {
  const Order order(b, getOrder());
  const Expr rows = lookUp(asTable(b(getTokens())), order.tokenOfRow);
  if (!getGates())
    return {rows};
  const Expr gates = b(getGates()).reshape({typeOf(getGates()).getNumElements(), 1});
  return {rows * lookUp(gates, order.choiceOfRow)};
}

LogicalResult DispatchOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  const Value rows = gradients.ofResults[0];
  if (getGates() && gradients.wanted[2])
    gradients.ofOperands[2] = b.make<GatesGradOp>(inF32(getGates()), rows, getTokens(), getOrder());
  gradients.ofOperands[0] = b.make<CombineOp>(getTokens().getType(), rows, getOrder(), getGates());
  return success();
}

LogicalResult CombineOp::verify() { return verifySorted(*this, getOrder(), "order"); }

SmallVector<Value> CombineOp::decompose(ExprBuilder &b) {
  const Expr table = asTable(b(getRows()));
  const SmallVector<int64_t> ones(shapeOf(getRows())[2], 1);
  const auto gates = getGates() ? eachColumn(b(getGates())) : SmallVector<Expr, 3>();
  Value sum;
  for (auto [choice, rows] : llvm::enumerate(Order(b, getOrder()).rowOfChoice.split(2, ones))) {
    Expr term =
        lookUp(table, rows.reshape(withColumns(*this, 1).getShape()), dropsChoices(getOrder()));
    if (getGates())
      term = term * gates[choice];
    sum = sum ? b(sum) + term : term;
  }
  return {sum};
}

LogicalResult CombineOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  // In this order the two gradients fuse into one kernel, and the rows' gradient can reuse the
  // rows' memory.
  const Value tokens = gradients.ofResults[0];
  gradients.ofOperands[0] = b.make<DispatchOp>(getRows().getType(), tokens, getOrder(), getGates());
  if (getGates() && gradients.wanted[2])
    gradients.ofOperands[2] = b.make<GatesGradOp>(inF32(getGates()), getRows(), tokens, getOrder());
  return success();
}

SmallVector<Value> GatesGradOp::decompose(ExprBuilder &b) {
  const Order order(b, getOrder());
  const Expr products = b(getRows()) * lookUp(asTable(b(getTokens())), order.tokenOfRow);
  return {
      lookUp(asTable(products.reduce(Reduction::Sum)), order.rowOfChoice, dropsChoices(getOrder()))
          .reshape(shapeOf(*this))};
}

FailureOr<DimensionRule> GroupedLinearOp::getDimensionRule() {
  return groupedRule(*this, forwardRule, getCounts());
}

LogicalResult GroupedLinearOp::verify() {
  auto sort = getCounts().getDefiningOp<SortChoicesOp>();
  if (sort && shapeOf(getInput()).size() > 1 &&
      shapeOf(sort.getChoices()) != shapeOf(getInput()).drop_back())
    return emitOpError() << "has rows of " << getInput().getType() << ", but its counts are of "
                         << sort.getChoices().getType();
  return verifySorted(*this, getCounts(), "counts");
}

SmallVector<Value> GroupedLinearOp::decompose(ExprBuilder &b) {
  return {b.make<GroupedMatmulOp>(getType(), GroupedForm::Forward, getInput(), getWeight(),
                                  getCounts(), getBias())};
}

LogicalResult GroupedLinearOp::differentiate(ExprBuilder &b, Gradients &gradients) {
  const Value gradient = gradients.ofResults[0];
  if (getBias() && gradients.wanted[3])
    gradients.ofOperands[3] = b.make<GroupedSumOp>(inF32(getBias()), gradient, getCounts());
  if (gradients.wanted[1])
    gradients.ofOperands[1] =
        b.make<GroupedMatmulOp>(inF32(getWeight()), GroupedForm::WeightGradient, gradient,
                                getInput(), getCounts(), Value());
  if (gradients.wanted[0])
    gradients.ofOperands[0] =
        b.make<GroupedMatmulOp>(getInput().getType(), GroupedForm::InputGradient, gradient,
                                getWeight(), getCounts(), Value());
  return success();
}

FailureOr<DimensionRule> GroupedMatmulOp::getDimensionRule() {
  static constexpr StringLiteral rules[] = {forwardRule, "btcn,(en)k,e,_->btck",
                                            "btcn,btck,e,_->(en)k"};
  return groupedRule(*this, rules[static_cast<int>(getForm())], getCounts());
}

SmallVector<Value> TallyOp::decompose(ExprBuilder &b) {
  const auto choices = eachColumn(b(getChoices()));
  return {scatterColumns(b.columnsLike(*this), choices,
                         SmallVector<Expr>(choices.size(), b.constant(1)))};
}

SmallVector<Value> BalanceLossOp::decompose(ExprBuilder &b) {
  const ArrayRef<int64_t> shape = shapeOf(getChosen());
  const int64_t groups = getPerSequence() ? shape[0] : 1, experts = shape[2];
  const double scale = static_cast<double>(experts * groups) / static_cast<double>(rowsOf(shape));
  const Expr counts =
      groups > 1 ? b(getChosen()).sumTo({groups, 1, experts}) : b(getChosen()).sumRows();
  return {(b(getProbabilities()) * counts * scale).total()};
}

StateOp BalanceBiasOp::getBuffer() {
  auto read = getBias().getDefiningOp<ReadOp>();
  return read ? SymbolTable::lookupNearestSymbolFrom<StateOp>(read, read.getStateAttr()) : nullptr;
}

LogicalResult BalanceBiasOp::verify() {
  if (StateOp state = getBuffer(); !state || !state.getBuffer())
    return emitOpError() << "needs its bias straight from a gpt.read of a `buffer`";
  return success();
}

} // namespace gptc::gpt
