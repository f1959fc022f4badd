// Most ops are cut by their dimension rule. The rest are the views, the ops that create positions,
// attention, the recurrent ops, and the ops that sort tokens by expert.
#include "PositionCuts.h"

#include "support/contract/Manifest.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {
namespace {

using MaybeCuts = std::optional<OpCuts>;

/// The sequence of a tensor that starts with the batch.
const Cut byToken{1};
/// Sorted rows are [batch, sequence, choices, ...], and sorting permutes these three together.
constexpr size_t sortedDimensions = 3;

OpCuts sameCuts(Operation *op, Cut cut) {
  return {SmallVector<Cut, 4>(op->getNumOperands(), cut),
          SmallVector<Cut, 4>(op->getNumResults(), cut)};
}

int64_t elementsBefore(Value tensor, int64_t dimension) {
  return ShapedType::getNumElements(gpt::shapeOf(tensor).take_front(dimension));
}

MaybeCuts cutReshape(gpt::ReshapeOp op, Cut cut, int64_t sequence) {
  const ArrayRef<int64_t> input = gpt::shapeOf(op.getInput());
  if (cut.order)
    return input.take_front(sortedDimensions) == gpt::shapeOf(op).take_front(sortedDimensions)
               ? MaybeCuts(sameCuts(op, cut))
               : std::nullopt;
  for (int64_t dimension = std::ssize(input); dimension-- > 0;)
    if (input[dimension] % sequence == 0 &&
        elementsBefore(op.getInput(), dimension) == elementsBefore(op, cut.dimension))
      return OpCuts{{Cut{dimension}}, {cut}};
  return std::nullopt;
}

MaybeCuts cutByRule(gpt::HasDimensionRule op, OpResult result, Cut cut) {
  using Tensor = gpt::DimensionRule::Tensor;
  const gpt::DimensionRule rule = *op.getDimensionRule();
  const Tensor &own = rule.tensors[op->getNumOperands() + result.getResultNumber()];
  if (own[cut.dimension].size() != 1 || op->hasTrait<gpt::Positional>())
    return std::nullopt;
  const int factor = own[cut.dimension].front();
  if (rule.factors[factor].kind != gpt::FactorKind::Parallel)
    return std::nullopt;

  OpCuts cuts;
  for (const Tensor &tensor : rule.tensors) {
    const bool isOperand = cuts.operands.size() < op->getNumOperands();
    Cut part;
    for (auto [dimension, factors] : llvm::enumerate(tensor)) {
      if (!llvm::is_contained(factors, factor))
        continue;
      if (factors.size() > 1)
        return std::nullopt;
      part = {static_cast<int64_t>(dimension), cut.order};
    }
    // A sorted row's index along the choices depends on the other tokens.
    const bool variesByChoice = cut.order && own.size() >= sortedDimensions &&
                                llvm::is_contained(tensor, own[sortedDimensions - 1]);
    if (part.isWhole() && (!isOperand || variesByChoice))
      return std::nullopt;
    (isOperand ? cuts.operands : cuts.results).push_back(part);
  }
  return cuts;
}

/// The operands that have the sequence are cut, and the others, such as weights, stay whole.
OpCuts cutRecurrence(Operation *op) {
  const gpt::DimensionRule rule = *cast<gpt::HasDimensionRule>(op).getDimensionRule();
  const gpt::DimensionRule::Dimension &tokens = rule.tensors[op->getNumOperands()][1];
  OpCuts cuts = sameCuts(op, byToken);
  for (auto [cut, tensor] : llvm::zip(cuts.operands, rule.tensors))
    if (!llvm::is_contained(tensor, tokens))
      cut = {};
  return cuts;
}

/// Returns nothing for any other op.
MaybeCuts cutExpertOp(Operation *op) {
  MaybeCuts cuts = llvm::TypeSwitch<Operation *, MaybeCuts>(op)
                       .Case([](gpt::SortChoicesOp sort) {
                         return OpCuts{{byToken}, {{1, sort.getOrder()}, {-1, sort.getOrder()}}};
                       })
                       .Case([](gpt::DispatchOp dispatch) {
                         const Cut sorted{1, dispatch.getOrder()};
                         return OpCuts{{byToken, sorted, byToken}, {sorted}};
                       })
                       .Case([](gpt::GroupedLinearOp linear) {
                         const Value order =
                             linear.getCounts().getDefiningOp<gpt::SortChoicesOp>().getOrder();
                         return OpCuts{{{1, order}, {}, {-1, order}, {}}, {{1, order}}};
                       })
                       .Case([](gpt::CombineOp combine) {
                         const Cut sorted{1, combine.getOrder()};
                         return OpCuts{{sorted, sorted, byToken}, {byToken}};
                       })
                       .Default(std::nullopt);
  if (cuts) // The last operand is optional.
    cuts->operands.truncate(op->getNumOperands());
  return cuts;
}

} // namespace

bool PositionCuts::picksPosition(Operation *op) {
  auto lookUp = dyn_cast<gpt::EmbeddingOp>(op);
  auto read = lookUp ? lookUp.getIds().getDefiningOp<gpt::ReadOp>() : nullptr;
  return read && read.getState() == states::position;
}

PositionCuts::PositionCuts(Block &entry, int64_t sequence) : sequence(sequence) {
  for (Operation &op : entry) {
    auto read = dyn_cast<gpt::ReadOp>(op);
    if (read ? read.getState().starts_with(states::promptPrefix)
             : !picksPosition(&op) && llvm::any_of(op.getOperands(), [&](Value operand) {
                 return ofTokens.contains(operand);
               }))
      ofTokens.insert_range(op.getResults());
  }
  for (Operation &op : llvm::reverse(entry)) {
    bool possible = !isa<gpt::WriteOp>(op) || require(&op, sameCuts(&op, {}));
    for (const OpResult result : op.getResults())
      for (const Cut cut : needed.lookup(result))
        possible = possible && provide(result, cut);
    if (!possible) {
      obstacle = &op;
      return;
    }
  }
}

ArrayRef<OpCuts> PositionCuts::of(Operation *op) const {
  const auto found = ways.find(op);
  return found == ways.end() ? ArrayRef<OpCuts>() : found->second;
}

/// Records that `op` runs this way. Returns false if it would need every token's part of an
/// operand.
bool PositionCuts::require(Operation *op, const OpCuts &cuts) {
  for (auto [operand, cut] : llvm::zip_equal(op->getOperands(), cuts.operands))
    if (cut.isWhole() && ofTokens.contains(operand))
      return false;
  if (!llvm::is_contained(ways[op], cuts))
    ways[op].push_back(cuts);
  for (auto [operand, cut] : llvm::zip_equal(op->getOperands(), cuts.operands))
    if (!llvm::is_contained(needed[operand], cut))
      needed[operand].push_back(cut);
  return true;
}

bool PositionCuts::provide(OpResult result, Cut cut) {
  Operation *op = result.getOwner();
  if (cut.isWhole())
    return require(op, picksPosition(op) ? OpCuts{{Cut{0}, {}}, {{}}} : sameCuts(op, {}));
  if (const MaybeCuts cuts = findCuts(result, cut);
      cuts && cuts->results[result.getResultNumber()] == cut && require(op, *cuts))
    return true;
  return !ofTokens.contains(result) && !cut.order && gpt::isFloat(result) &&
         elementsBefore(result, cut.dimension) == 1 && require(op, sameCuts(op, {}));
}

/// The result may give another part of `result` than `cut`, if the op can be cut in only one way.
MaybeCuts PositionCuts::findCuts(OpResult result, Cut cut) const {
  Operation *op = result.getOwner();
  if (MaybeCuts cuts = cutExpertOp(op))
    return cuts;
  if (cut.dimension < 0)
    return std::nullopt;
  const auto when = [&](bool condition, Cut each) {
    return condition ? MaybeCuts(sameCuts(op, each)) : std::nullopt;
  };
  const bool isSequence = gpt::shapeOf(result)[cut.dimension] == sequence;
  const bool isOneSequence = isSequence && elementsBefore(result, cut.dimension) == 1;
  return llvm::TypeSwitch<Operation *, MaybeCuts>(op)
      .Case([&](gpt::ReadOp read) {
        const std::string starts = (states::promptPrefix + gpt::documentStartsName).str();
        return when(read.getState() == states::prompt || read.getState() == starts, byToken);
      })
      .Case([&](gpt::PositionsOp) { return when(isOneSequence, byToken); })
      .Case([&](gpt::AttentionOp attention) { // The cache's kernels give no statistics.
        MaybeCuts cuts = when(isOneSequence && result.getResultNumber() == 0, byToken);
        if (cuts && attention.getSinks())
          cuts->operands.back() = {};
        return cuts;
      })
      .Case([&](gpt::Recurrent) {
        return isOneSequence && result.getResultNumber() == 0 ? MaybeCuts(cutRecurrence(op))
                                                              : std::nullopt;
      })
      .Case([&](gpt::RotaryTableOp table) {
        return when(isSequence, table.getPositions() ? byToken : Cut{0});
      })
      .Case([&](gpt::IotaOp iota) {
        return when(!cut.order && (isSequence || iota.getDimensionAttr().getInt() != cut.dimension),
                    cut);
      })
      .Case([&](gpt::ReshapeOp reshape) { return cutReshape(reshape, cut, sequence); })
      .Case<gpt::SplitOp, gpt::ConcatOp>([&](auto pieces) {
        return when(cut.order ? pieces.getDimension() >= sortedDimensions
                              : pieces.getDimensionAttr().getInt() != cut.dimension,
                    cut);
      })
      .Case([&](gpt::HasDimensionRule ruled) { return cutByRule(ruled, result, cut); })
      .Default(std::nullopt);
}

} // namespace gptc
