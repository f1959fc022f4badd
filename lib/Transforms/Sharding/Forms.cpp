// An op with a dimension rule is split along one of its factors. Tensors that have the factor are
// split too, other operands are replicated, and other results are partial sums.
#include "Forms.h"

#include "gptc/Dialect/Gpt/Origin.h"

using namespace mlir;

namespace gptc {
namespace {

using Tensor = gpt::DimensionRule::Tensor;

/// Builds a form from `cut`, which returns a tensor's sharding: nothing if the tensor cannot be
/// split, and `Whole` if it lacks the factor.
std::optional<Form> formOf(Operation *op, const gpt::DimensionRule &rule,
                           function_ref<std::optional<Sharding>(Value, const Tensor &)> cut) {
  Form form;
  for (auto [value, tensor] :
       llvm::zip(llvm::concat<Value>(op->getOperands(), op->getResults()), rule.tensors)) {
    const std::optional<Sharding> sharding = cut(value, tensor);
    if (!sharding)
      return std::nullopt;
    if (form.operands.size() < op->getNumOperands())
      form.operands.push_back(*sharding);
    else
      form.results.push_back(sharding->kind == Sharding::Whole ? Sharding::Partial : *sharding);
  }
  auto reduce = dyn_cast<gpt::ReduceOp>(op);
  if (reduce && reduce.getReduction() != gpt::Reduction::Sum &&
      form.results.front().kind == Sharding::Partial)
    return std::nullopt;
  return form;
}

bool hasFactor(const Tensor &tensor, int factor) {
  return llvm::any_of(tensor, [&](ArrayRef<int> factors) { return is_contained(factors, factor); });
}

/// Whether a dimension stacks blocks (such as one per expert) along an unsplittable outer factor,
/// so that only the inside of each block can be split.
bool isStacked(ArrayRef<int> factors, const gpt::DimensionRule &rule) {
  return factors.size() > 1 && rule.factors[factors.front()].kind == gpt::FactorKind::Unsplittable;
}

/// The number of blocks stacked in a dimension, or 1. Every block is split in the same way.
size_t copiesIn(ArrayRef<int> factors, const gpt::DimensionRule &rule) {
  return isStacked(factors, rule) ? rule.factors[factors.front()].size : 1;
}

std::optional<Form> splitForm(Operation *op, const gpt::DimensionRule &rule, size_t operand,
                              gpt::SplitAttr split, const ShardBuilder &shares) {
  const Tensor &source = rule.tensors[operand];
  if (source.empty() || source[split.getDimension()].empty())
    return std::nullopt;
  const ArrayRef<int> own = source[split.getDimension()];
  const size_t copies = copiesIn(own, rule), period = split.getSegments().size() / copies;
  const ArrayRef<int64_t> segments = split.getSegments();
  if (segments.size() % copies || segments.drop_front(period) != segments.drop_back(period))
    return std::nullopt;
  const int factor = own[isStacked(own, rule)];
  split = gpt::SplitAttr::get(op->getContext(), split.getDimension(), segments.take_front(period));
  if (rule.factors[factor].kind == gpt::FactorKind::Unsplittable ||
      !shares.rescale(split, 0, rule.factors[factor].size))
    return std::nullopt;
  if (auto limited = dyn_cast<gpt::HasLocalForm>(op);
      limited && !limited.acceptsSplit(split.getDimension(), split.getSegments().size() == 1))
    return std::nullopt;

  return formOf(op, rule, [&](Value value, const Tensor &tensor) -> std::optional<Sharding> {
    for (auto [dimension, factors] : llvm::enumerate(tensor)) {
      if (factors.empty() || factors[isStacked(factors, rule)] != factor)
        continue;
      SmallVector<int64_t> repeated;
      for (size_t copy = copiesIn(factors, rule); copy > 0; --copy)
        llvm::append_range(repeated, split.getSegments());
      return Sharding(shares.rescale(gpt::SplitAttr::get(op->getContext(), 0, repeated), dimension,
                                     gpt::shapeOf(value)[dimension]));
    }
    return hasFactor(tensor, factor) ? std::nullopt : std::optional(Sharding());
  });
}

std::optional<Form> tokenForm(Operation *op, const gpt::DimensionRule &rule,
                              ArrayRef<Sharding> held, const ShardBuilder &shares) {
  if ((op->hasTrait<gpt::Positional>() && !isa<gpt::HasLocalForm>(op)) ||
      isa<gpt::CrossEntropyOp, gpt::CrossEntropyGradOp, gpt::LinearCrossEntropyOp,
          gpt::LinearCrossEntropyGradOp>(op))
    return std::nullopt;
  const size_t anchor = llvm::find(held, Sharding::Tokens) - held.begin();
  const bool makesTokens =
      op->getNumResults() && shares.splitsTokensOf(gpt::shapeOf(op->getResult(0)));
  if (anchor == held.size() && !makesTokens)
    return std::nullopt;
  const Tensor &leading = rule.tensors[anchor];
  for (const size_t dimension : {0, 1})
    if (dimension >= leading.size() || leading[dimension].size() != 1 ||
        rule.factors[leading[dimension].front()].kind == gpt::FactorKind::Unsplittable)
      return std::nullopt;

  return formOf(op, rule, [&](Value, const Tensor &tensor) -> std::optional<Sharding> {
    if (ArrayRef(tensor).take_front(2) == ArrayRef(leading).take_front(2))
      return Sharding::Tokens;
    if (hasFactor(tensor, leading[0].front()) || hasFactor(tensor, leading[1].front()))
      return std::nullopt;
    return Sharding::Whole;
  });
}

std::optional<Form> viewForm(gpt::ReshapeOp op, const Sharding &held, const ShardBuilder &shares) {
  const ArrayRef<int64_t> shape = gpt::shapeOf(op);
  if (held.kind == Sharding::Tokens && shares.hasTokens(shape))
    return uniformForm(op, held);
  if (held.kind != Sharding::Split)
    return std::nullopt;
  if (const std::optional<int64_t> dimension =
          reshapedDimension(gpt::shapeOf(op.getInput()), held.split.getDimension(), shape))
    if (const gpt::SplitAttr split = shares.rescale(held.split, *dimension, shape[*dimension]))
      return Form{{held}, {Sharding(split)}};
  return std::nullopt;
}

/// A split or concatenation along the sharded dimension is free if its pieces are the segments.
template <typename Op>
std::optional<Form> piecesForm(Op op, const Sharding &held, const ShardBuilder &shares) {
  const auto dimension = static_cast<int64_t>(op.getDimension());
  if (held.kind == Sharding::Tokens && dimension < 2)
    return std::nullopt;
  if (held.kind != Sharding::Split || held.split.getDimension() != dimension)
    return uniformForm(op, held);
  SmallVector<int64_t> sizes;
  SmallVector<Sharding> pieces;
  for (const Value piece : op.getPieces()) {
    sizes.push_back(gpt::shapeOf(piece)[dimension]);
    if (sizes.back() % shares.ranks)
      return std::nullopt;
    pieces.emplace_back(gpt::SplitAttr::get(op.getContext(), dimension, sizes.back()));
  }
  const Sharding whole(gpt::SplitAttr::get(op.getContext(), dimension, sizes));
  return isa<gpt::SplitOp>(*op) ? Form{{whole}, pieces} : Form{pieces, {whole}};
}

std::optional<Form> sharedForm(Operation *op, ArrayRef<Sharding> held, const ShardBuilder &shares) {
  if (auto reshape = dyn_cast<gpt::ReshapeOp>(op))
    return viewForm(reshape, held.front(), shares);
  if (auto split = dyn_cast<gpt::SplitOp>(op))
    return piecesForm(split, held.front(), shares);
  if (auto concat = dyn_cast<gpt::ConcatOp>(op)) {
    const auto *shared = llvm::find_if(held, [](Sharding each) { return each != Sharding::Whole; });
    return shared == held.end() ? std::nullopt : piecesForm(concat, *shared, shares);
  }
  auto ruled = dyn_cast<gpt::HasDimensionRule>(op);
  if (!ruled)
    return std::nullopt;
  const gpt::DimensionRule rule = *ruled.getDimensionRule();
  for (auto [operand, sharding] : llvm::enumerate(held))
    if (sharding.kind == Sharding::Split)
      if (std::optional<Form> form = splitForm(op, rule, operand, sharding.split, shares))
        return form;
  return tokenForm(op, rule, held, shares);
}

} // namespace

Form chooseForm(Operation *op, ArrayRef<Sharding> held, const ShardBuilder &shares) {
  return sharedForm(op, held, shares).value_or(uniformForm(op, Sharding::Whole));
}

bool isConvolution(Operation *op) { return isa<gpt::CausalConvOp, gpt::CachedCausalConvOp>(op); }

SmallVector<int64_t> findPieces(Value value, int64_t dimension, bool added) {
  const bool convolved = isConvolution(value.getDefiningOp());
  for (Operation *user : value.getUsers()) {
    const bool adds = isa<gpt::AddOp>(user);
    const bool passes =
        adds ? !added : isConvolution(user) || (convolved && user->hasTrait<gpt::Pointwise>());
    if (passes && user->getResult(0).getType() == value.getType())
      if (SmallVector<int64_t> pieces = findPieces(user->getResult(0), dimension, added || adds);
          !pieces.empty())
        return pieces;
    if (auto split = dyn_cast<gpt::SplitOp>(user);
        split && split.getDimensionAttr().getInt() == dimension)
      return llvm::map_to_vector(split.getPieces(),
                                 [&](Value piece) { return gpt::shapeOf(piece)[dimension]; });
    if (auto reshape = dyn_cast<gpt::ReshapeOp>(user))
      if (const auto same =
              reshapedDimension(gpt::shapeOf(value), dimension, gpt::shapeOf(reshape)))
        if (SmallVector<int64_t> pieces = findPieces(reshape, *same, added); !pieces.empty())
          return pieces;
  }
  return {};
}

std::optional<int64_t> reshapedDimension(ArrayRef<int64_t> input, int64_t dimension,
                                         ArrayRef<int64_t> shape) {
  const int64_t outer = ShapedType::getNumElements(input.take_front(dimension));
  for (auto [index, size] : llvm::enumerate(shape))
    if (size > 1 && ShapedType::getNumElements(shape.take_front(index)) == outer)
      return index;
  return std::nullopt;
}

} // namespace gptc
