// Matches an op's shapes against its dimension rule.
#include "gptc/Dialect/Gpt/DimensionRule.h"

#include "gptc/Dialect/Gpt/Ops.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace gptc::gpt {
namespace {

std::string sizeText(int64_t size) {
  return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
}

/// Splits "bt(kg)h" into "b", "t", "kg" and "h".
SmallVector<StringRef> splitDimensions(StringRef pattern) {
  SmallVector<StringRef> dimensions;
  while (!pattern.empty()) {
    const bool product = pattern.consume_front("(");
    const size_t length = product ? pattern.find(')') : 1;
    dimensions.push_back(pattern.take_front(length));
    pattern = pattern.drop_front(length + product);
  }
  return dimensions;
}

class RuleMatcher {
public:
  RuleMatcher(Operation *op, StringRef unsplittable) : op(op), unsplittable(unsplittable) {}

  FailureOr<DimensionRule> match(StringRef text) {
    auto [operands, results] = text.split("->");
    SmallVector<StringRef> patterns;
    operands.split(patterns, ',');
    patterns.truncate(op->getNumOperands());
    results.split(patterns, ',');
    SmallVector<Value> tensors(op->getOperands());
    llvm::append_range(tensors, op->getResults());
    rule.tensors.resize(tensors.size());

    // Leading dimensions are numbered first, and products wait until their parts are known.
    for (Step step : {Step::Leading, Step::Letters, Step::Products})
      for (auto [index, tensor] : llvm::enumerate(tensors))
        if (patterns[index] != "_" && failed(bind(step, index, shapeOf(tensor), patterns[index])))
          return failure();

    for (const auto &result : ArrayRef(rule.tensors).drop_front(op->getNumOperands()))
      for (const auto &dimension : result)
        for (int factor : dimension)
          if (rule.factors[factor].kind == FactorKind::Reduced)
            rule.factors[factor].kind = FactorKind::Parallel;
    return std::move(rule);
  }

private:
  enum class Step { Leading, Letters, Products };

  InFlightDiagnostic error(size_t tensor) {
    const size_t operands = op->getNumOperands();
    return op->emitOpError() << (tensor < operands ? "operand #" : "result #")
                             << (tensor < operands ? tensor : tensor - operands) << " ";
  }

  LogicalResult bind(Step step, size_t tensor, ArrayRef<int64_t> shape, StringRef pattern) {
    const bool starred = pattern.consume_front("*");
    const SmallVector<StringRef> named = splitDimensions(pattern);
    if (starred && !leading && shape.size() >= named.size()) {
      leading = shape.size() - named.size();
      for (int64_t size : shape.take_front(*leading))
        rule.factors.push_back({size, FactorKind::Reduced});
    }
    const size_t skipped = starred ? leading.value_or(0) : 0;
    if (shape.size() != skipped + named.size())
      return error(tensor) << "has rank " << shape.size() << ", expected "
                           << skipped + named.size();

    rule.tensors[tensor].resize(shape.size());
    for (auto [index, size] : llvm::enumerate(shape)) {
      DimensionRule::Dimension &factors = rule.tensors[tensor][index];
      if (index < skipped) {
        factors = {static_cast<int>(index)};
      } else {
        const StringRef letters = named[index - skipped];
        if (step != (letters.size() == 1 ? Step::Letters : Step::Products))
          continue;
        factors = lookUp(letters, size);
      }
      const int64_t expected = sizeOf(factors);
      if (expected != size)
        return error(tensor) << "has size " << sizeText(size) << " in dimension " << index
                             << ", expected " << sizeText(expected);
    }
    return success();
  }

  /// Returns a dimension's factors. A new factor's size is `size` divided by the factors before it.
  DimensionRule::Dimension lookUp(StringRef letters, int64_t size) {
    DimensionRule::Dimension factors;
    for (char letter : letters) {
      if (letter == '1')
        continue;
      auto [entry, added] = byLetter.try_emplace(letter, rule.factors.size());
      if (added && llvm::isDigit(letter)) {
        rule.factors.push_back({letter - '0', FactorKind::Unsplittable});
      } else if (added) {
        const int64_t others = sizeOf(factors);
        rule.factors.push_back(
            {others == 1 ? size : llvm::divideCeilSigned(size, std::max<int64_t>(others, 1)),
             unsplittable.contains(letter) ? FactorKind::Unsplittable : FactorKind::Reduced});
      }
      factors.push_back(entry->second);
    }
    return factors;
  }

  int64_t sizeOf(ArrayRef<int> factors) const {
    int64_t size = 1;
    for (int factor : factors) {
      if (ShapedType::isDynamic(rule.factors[factor].size))
        return ShapedType::kDynamic;
      size *= rule.factors[factor].size;
    }
    return size;
  }

  Operation *op;
  StringRef unsplittable;
  DimensionRule rule;
  std::optional<size_t> leading;
  llvm::SmallDenseMap<char, int, 8> byLetter;
};

} // namespace

FailureOr<DimensionRule> DimensionRule::parse(Operation *op, StringRef rule,
                                              StringRef unsplittable) {
  return RuleMatcher(op, unsplittable).match(rule);
}

FailureOr<DimensionRule> DimensionRule::broadcasting(Operation *op) {
  const ArrayRef<int64_t> whole =
      shapeOf(op->getNumResults() ? Value(op->getResult(0)) : op->getOperand(0));
  DimensionRule rule;
  for (int64_t size : whole)
    rule.factors.push_back({size, FactorKind::Parallel});

  for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults())) {
    const ArrayRef<int64_t> shape = shapeOf(tensor);
    Tensor &dimensions = rule.tensors.emplace_back(shape.size());
    for (auto [index, size] : llvm::enumerate(shape)) {
      const int factor = static_cast<int>(whole.size() + index) - static_cast<int>(shape.size());
      if (factor < 0 || (size != whole[factor] && size != 1))
        return op->emitOpError() << "operand #" << rule.tensors.size() - 1 << " of type "
                                 << tensor.getType() << " does not broadcast to "
                                 << op->getResult(0).getType();
      if (size == whole[factor])
        dimensions[index] = {factor};
    }
  }
  return rule;
}

double DimensionRule::countPoints() const {
  double points = 1;
  for (const Factor &factor : factors)
    if (!ShapedType::isDynamic(factor.size))
      points *= static_cast<double>(factor.size);
  return points / static_cast<double>(sparsity);
}

SmallVector<int64_t> DimensionRule::getDomain() const {
  SmallVector<int64_t> domain;
  for (const Factor &factor : factors)
    if (factor.kind != FactorKind::Unsplittable)
      domain.push_back(factor.size);
  return domain;
}

} // namespace gptc::gpt
