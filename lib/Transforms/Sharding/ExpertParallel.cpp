// Gives each expert rank a range of a layer's experts. The ranks all-gather their tokens and
// routes, and each runs its own experts on one rank's tokens at a time:
//
//   y = combine(experts(dispatch(x)))
//   =>  y = reduce_scatter(concat(combine(own(dispatch(x0))), ...))
//
// Each turn has room for every choice of its tokens, so none is dropped and no size depends on the
// routing. The products skip the rows of other ranks' experts, so their time follows the load.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_EXPERTPARALLEL
#include "gptc/Transforms/Passes.h.inc"

namespace {

RankedTensorType withRangeOfRows(RankedTensorType type, int64_t ranks) {
  SmallVector<int64_t> shape(type.getShape());
  shape.front() /= ranks;
  return type.clone(shape);
}

bool isGrouped(Operation *op) {
  return isa<gpt::GroupedLinearOp, gpt::GroupedMatmulOp, gpt::GroupedSumOp>(op);
}
bool returnsToTokens(Operation *op) { return isa<gpt::CombineOp, gpt::GatesGradOp>(op); }

/// Whether the op's result has a block for each expert, as their weights' gradient does.
bool sumsByExpert(Operation *op) {
  auto product = dyn_cast<gpt::GroupedMatmulOp>(op);
  return product ? product.getForm() == gpt::GroupedForm::WeightGradient
                 : isa<gpt::GroupedSumOp>(op);
}

/// Which of an entry point's values differ among the expert ranks, and which are experts' weights.
class ExpertValues {
public:
  ExpertValues(func::FuncOp entry, const SymbolTable &symbols) {
    for (Operation &op : entry.getOps()) {
      auto read = dyn_cast<gpt::ReadOp>(op);
      const bool ofRank =
          read ? symbols.lookup<gpt::StateOp>(read.getState()).getKind() == gpt::Kind::Input &&
                     read.getType().getRank() > 0
               : llvm::any_of(op.getOperands(), [&](Value each) { return differs(each); });
      if (ofRank || isa<gpt::BoundaryOp>(op)) // Another stage sends what it made of the samples.
        differing.insert_range(op.getResults());
    }
  }

  /// Whether the expert ranks have different values: it depends on their samples.
  bool differs(Value value) const { return differing.contains(value); }

  void noteDiffers(Value value) { differing.insert(value); }

  /// Notes a grouped op's weight or bias, and all that it is made from.
  LogicalResult add(Value weight) {
    Operation *op = weight.getDefiningOp();
    if (!stacked.insert(weight) || isa<gpt::ReadOp>(op))
      return success();
    if (!op->hasTrait<gpt::Pointwise>())
      return op->emitOpError("makes the experts' weights, so expert ranks cannot share them");
    return success(llvm::all_of(op->getOperands(), [&](Value operand) {
      return gpt::shapeOf(operand) != gpt::shapeOf(weight) || succeeded(add(operand));
    }));
  }

  llvm::SetVector<Value> stacked;

private:
  DenseSet<Value> differing;
};

/// The ops that work on the rows of one sort, in both directions.
class ExpertRegion {
public:
  ExpertRegion(gpt::SortChoicesOp sort, ExpertValues &values)
      : sort(sort), values(values), ranks(gpt::meshOf(sort).expert), turns(ranks),
        builder(sort.getContext()), b(builder, sort.getLoc()) {}

  LogicalResult grow() {
    if (gpt::shapeOf(sort.getCounts()).front() % ranks)
      return sort.emitOpError() << "has " << gpt::shapeOf(sort.getCounts()).front()
                                << " experts, which " << ranks << " ranks cannot share evenly";
    ops.insert_range(sort.getOrder().getUsers());
    ops.insert_range(llvm::make_filter_range(sort.getCounts().getUsers(), isGrouped));
    for (size_t next = 0; next < ops.size(); ++next) {
      Operation *op = ops[next];
      if (!worksRowByRow(op))
        return op->emitOpError("mixes the experts' rows, so expert ranks cannot share them");
      if (!returnsToTokens(op))
        ops.insert_range(op->getUsers());
      if (isGrouped(op) && !sumsByExpert(op))
        for (const Value operand : op->getOperands().drop_front())
          if (gpt::isFloat(operand) && failed(values.add(operand)))
            return failure();
    }
    return success();
  }

  LogicalResult distribute() {
    SmallVector<Operation *> all = llvm::to_vector(ops), parts[2];
    llvm::sort(all, std::mem_fn(&Operation::isBeforeInBlock));
    for (Operation *op : all)
      parts[isBackward(op)].push_back(op);
    for (const ArrayRef<Operation *> part : parts) {
      if (part.empty())
        continue;
      const auto followers =
          findFollowers(part, [](Value result) { return returnsToTokens(result.getDefiningOp()); });
      if (failed(followers))
        return sort.emitOpError("orders rows twice, so expert ranks cannot share its experts");
      moveAfter(*followers, part.back());
      build(part);
    }
    for (Operation *op : llvm::reverse(all))
      op->erase();
    return success();
  }

private:
  /// The rows of other ranks' experts hold anything, so no op but a grouped one may sum over rows.
  static bool worksRowByRow(Operation *op) {
    if (isGrouped(op) || returnsToTokens(op) || op->hasTrait<gpt::View>() ||
        isa<gpt::DispatchOp, gpt::CollectiveOp, gpt::AccumulateOp>(op))
      return true;
    auto ruled = dyn_cast<gpt::HasDimensionRule>(op);
    return ruled && !op->hasTrait<gpt::Positional>() && op->getNumResults() &&
           llvm::all_of(op->getResults(), [&](Value result) {
             return op->hasTrait<gpt::Pointwise>() ||
                    gpt::rowsOf(gpt::shapeOf(result)) ==
                        gpt::rowsOf(gpt::shapeOf(op->getOperand(0)));
           });
  }

  /// Sorts one rank's choices. Every expert of another rank counts as one more, after this rank's.
  void sortTurn(Value choices, IRMapping &turn) {
    using enum gpt::Comparison;
    const Type f32 = builder.getF32Type();
    const int64_t own = gpt::shapeOf(sort.getCounts()).front() / ranks;
    const gpt::Expr first = readRank(b, Axes::Expert).convert(f32) * static_cast<double>(own);
    const gpt::Expr local = b(choices).convert(f32) - first;
    const gpt::Expr other = b.constant(static_cast<double>(own));
    const gpt::Expr below = b.where(local, Less, other, local, other);
    const Value ids =
        b.where(local, Less, b.constant(0), other, below).convert(builder.getI32Type());
    auto sorted = b.create<gpt::SortChoicesOp>(sort.getOrder().getType(),
                                               gpt::typeOf(sort.getCounts()).clone(own + 1), ids,
                                               /*drops_last=*/true);
    turn.map(sort.getOrder(), sorted.getOrder());
    turn.map(sort.getCounts(), b(sorted.getCounts()).takeFirst(own));
  }

  /// Each rank's version of every value. One collective gathers all those of one type.
  DenseMap<Value, SmallVector<gpt::Expr, 3>> gather(ArrayRef<Value> own) {
    llvm::MapVector<Type, SmallVector<Value>> byType;
    for (const Value value : own)
      byType[gpt::typeOf(value).getElementType()].push_back(value);
    DenseMap<Value, SmallVector<gpt::Expr, 3>> versions;
    for (const auto &[element, alike] : byType) {
      const SmallVector<Type> types = llvm::map_to_vector(alike, [&](Value value) -> Type {
        SmallVector<int64_t> shape{ranks};
        llvm::append_range(shape, gpt::shapeOf(value));
        return gpt::typeOf(value).clone(shape);
      });
      auto all = b.create<gpt::CollectiveOp>(types, gpt::CollectiveKind::AllGather, Axes::Expert,
                                             alike, nullptr);
      for (auto [value, gathered] : llvm::zip_equal(alike, all.getResults()))
        for (const gpt::Expr piece : b(gathered).split(0, SmallVector<int64_t>(ranks, 1)))
          versions[value].push_back(piece.reshape(gpt::shapeOf(value)));
    }
    return versions;
  }

  void build(ArrayRef<Operation *> part) {
    builder.setInsertionPoint(part.back());
    const gpt::OriginAttr origin = gpt::originOf(part.back());
    builder.setOrigin(origin.getPhase(), "exchange", origin.getLayer());
    const bool sorts = !turns.front().contains(sort.getOrder());
    llvm::SetVector<Value> inputs;
    if (sorts)
      inputs.insert(sort.getChoices());
    for (Operation *op : part)
      for (const Value operand : op->getOperands())
        if (values.differs(operand) && operand.getDefiningOp() != sort &&
            (!ops.contains(operand.getDefiningOp()) || returnsToTokens(operand.getDefiningOp())))
          inputs.insert(operand);
    const auto versions = gather(inputs.getArrayRef());

    for (auto [rank, turn] : llvm::enumerate(turns)) {
      for (const Value input : inputs)
        turn.map(input, versions.at(input)[rank]);
      builder.setOrigin(gpt::originOf(sort));
      if (sorts)
        sortTurn(turn.lookup(sort.getChoices()), turn);
      for (Operation *op : part) {
        builder.setOrigin(gpt::originOf(op));
        Operation *copy = builder.clone(*op, turn);
        if (sumsByExpert(op) ||
            llvm::any_of(op->getOperands(), [&](Value each) { return sums.contains(each); }))
          for (auto [whole, own] : llvm::zip_equal(op->getResults(), copy->getResults())) {
            sums.insert(whole);
            own.setType(withRangeOfRows(gpt::typeOf(whole), ranks));
          }
      }
    }

    builder.setOrigin(origin.getPhase(), "exchange", origin.getLayer());
    for (Operation *op : llvm::make_filter_range(part, returnsToTokens)) {
      Value result = op->getResult(0);
      const SmallVector<Value> terms =
          llvm::map_to_vector(turns, [&](const IRMapping &turn) { return turn.lookup(result); });
      const Value sum = b.collective(gpt::CollectiveKind::ReduceScatter, Axes::Expert,
                                     b.concat(terms, 0), gpt::shapeOf(result));
      result.replaceAllUsesWith(sum);
      values.noteDiffers(sum);
    }
  }

  gpt::SortChoicesOp sort;
  ExpertValues &values;
  const int64_t ranks;
  SmallVector<IRMapping, 0> turns; ///< The copies that work on each rank's tokens.
  gpt::OriginBuilder builder;
  gpt::ExprBuilder b;
  llvm::SetVector<Operation *> ops;
  DenseSet<Value> sums; ///< The values that have a block for each expert.
};

struct ExpertParallel : impl::ExpertParallelBase<ExpertParallel> {
  using Base::Base;

  LogicalResult rewrite(func::FuncOp entry, const SymbolTable &symbols,
                        DenseSet<gpt::StateOp> &parameters) const {
    ExpertValues values(entry, symbols);
    for (const gpt::SortChoicesOp sort : llvm::to_vector(entry.getOps<gpt::SortChoicesOp>()))
      if (ExpertRegion region(sort, values); failed(region.grow()) || failed(region.distribute()))
        return failure();
    for (Value weight : values.stacked) {
      for (Operation *user : weight.getUsers())
        if (!isGrouped(user) &&
            (user->getNumResults() != 1 || !values.stacked.contains(user->getResult(0))))
          return user->emitOpError("uses the experts' weights, so expert ranks cannot share them");
      weight.setType(withRangeOfRows(gpt::typeOf(weight), ranks));
      if (auto read = weight.getDefiningOp<gpt::ReadOp>())
        parameters.insert(parameterOf(symbols.lookup<gpt::StateOp>(read.getState()), symbols));
    }
    eraseDeadOps(entry.front());
    return success();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(addAxis(module, Axes::Expert, ranks)))
      return signalPassFailure();
    const SymbolTable symbols(module);
    DenseSet<gpt::StateOp> parameters;
    for (auto entry : module.getOps<func::FuncOp>())
      if (failed(rewrite(entry, symbols, parameters)))
        return signalPassFailure();
    for (auto state : module.getOps<gpt::StateOp>()) {
      if (!parameters.contains(parameterOf(state, symbols)))
        continue;
      state.setType(withRangeOfRows(state.getTensorType(), ranks));
      // The tensor ranks split every expert alike, so a range has the first of the segments.
      if (const gpt::SplitAttr split = state.getSplit(); split && split.getDimension() == 0)
        state.setSplit(
            gpt::SplitAttr::get(&getContext(), 0,
                                split.getSegments().take_front(split.getSegments().size() / ranks)),
            state.getSplitAxes());
      state.setRangeAxes(Axes::Expert);
    }
  }
};

} // namespace
} // namespace gptc
