// Gives each context rank a range of every sequence. The batch inputs stay whole, so a position, a
// target or a document's start that a graph derives from them is that of one device.
#include "gptc/Transforms/Passes.h"

#include "AlongSequence.h"
#include "LocalProgram.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/RecurrentShapes.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_CONTEXTPARALLEL
#include "gptc/Transforms/Passes.h.inc"

namespace {

class ContextProgram : public LocalProgram {
public:
  ContextProgram(gpt::ReadOp tokens, int64_t ranks)
      : LocalProgram({Axes::Context, ranks, gpt::shapeOf(tokens)}, tokens.getLoc()),
        sequence(gpt::shapeOf(tokens).back()) {}

private:
  void rewrite(Operation *op) override {
    if (isa<gpt::AccumulateOp>(op))
      apply(op, {{Sharding::Partial}, {}});
    else if (isa<gpt::WriteOp>(op))
      apply(op, uniformForm(op));
    else if (isa<gpt::BalanceBiasOp>(op))
      apply(op, {{Sharding::Whole, Sharding::Partial}, {}});
    else if (auto dropout = dyn_cast<gpt::DropoutOp>(op))
      rewriteDropout(dropout);
    else if (auto table = dyn_cast<gpt::RotaryTableOp>(op); table && isForWholeSequence(table))
      rewriteTable(table);
    else if (takesOwnTokens(op))
      applyToOwnTokens(op);
    else if (!staysPartial(op) && !fillsOwnTokens(op) && !picksRow(op))
      rewriteByRule(op);
  }

  bool hasTokens(Value value) const {
    auto read = value.getDefiningOp<gpt::ReadOp>();
    return shares.hasTokens(gpt::shapeOf(value)) && (!read || isSplitByContext(read));
  }
  static Sharding bySequence(Value value) { return Sharding(cutAlong(value, 1)); }

  void rewriteByRule(Operation *op) {
    // A rank can cut its tokens out of a whole tensor for nothing, so it is offered that way.
    const SmallVector<Sharding> offered = llvm::map_to_vector(op->getOperands(), [&](Value each) {
      const Sharding held = settle(each);
      return held == Sharding::Whole && hasTokens(each) ? bySequence(each) : held;
    });
    const Form form = runsAlongSequence(op) ? uniformForm(op) : chooseForm(op, offered, shares);
    const bool gathers = llvm::any_of(op->getOpOperands(), [&](OpOperand &use) {
      return gpt::isFloat(use.get()) && current[use.get()].sharding.kind == Sharding::Split &&
             form.operands[use.getOperandNumber()] == Sharding::Whole;
    });
    if (gathers && isa<gpt::Decomposable>(op) && !op->hasTrait<gpt::MatmulLike>())
      return rewriteInPieces(cast<gpt::Decomposable>(op));
    if (gathers && !backward)
      emitWarning(op->getLoc()) << shares.ranks << " context ranks cannot share " << op->getName()
                                << ", so each gathers the whole sequence, which is slow";
    addBiasOnce(op, apply(op, form));
  }

  /// An op that sums over a sequence may still consist of ops that can be split.
  void rewriteInPieces(gpt::Decomposable op) {
    Operation *before = op->getPrevNode();
    op->replaceAllUsesWith(decompose(op, builder));
    SmallVector<Operation *> pieces;
    for (Operation *piece = before->getNextNode(); piece != op; piece = piece->getNextNode())
      pieces.push_back(piece);
    for (Operation *piece : pieces)
      visit(piece);
  }

  /// Sums over tokens usually end in a gradient or a metric, which is summed over the ranks anyway.
  bool staysPartial(Operation *op) {
    Form form = uniformForm(op);
    size_t partial = 0;
    for (auto [operand, sharding] : llvm::zip_equal(op->getOperands(), form.operands)) {
      sharding = current[operand].sharding;
      partial += sharding == Sharding::Partial;
      if (sharding.kind == Sharding::Split || hasTokens(operand))
        return false;
    }
    const bool isLinear =
        partial == op->getNumOperands()
            ? op->hasTrait<gpt::View>() ||
                  isa<gpt::AddOp, gpt::SubOp, gpt::NegOp, gpt::ConvertOp, gpt::SumRowsOp>(op)
            : isa<gpt::MulOp>(op) || (isa<gpt::DivOp>(op) && form.operands[1] == Sharding::Whole);
    if (!partial || !isLinear || (!gpt::isFloat(op->getResult(0)) && isa<gpt::ConvertOp>(op)))
      return false;
    llvm::fill(form.results, Sharding::Partial);
    return apply(op, form);
  }

  /// A tensor that is the same for every position needs no whole version to be cut from.
  bool fillsOwnTokens(Operation *op) {
    auto iota = dyn_cast<gpt::IotaOp>(op);
    auto broadcast = dyn_cast<gpt::BroadcastOp>(op);
    if ((!iota && !broadcast) || !hasTokens(op->getResult(0)))
      return false;
    const int64_t rank = gpt::typeOf(op->getResult(0)).getRank();
    if (iota ? iota.getDimension() == 1 : gpt::typeOf(broadcast.getInput()).getRank() > rank - 2)
      return false;
    return apply(op, {SmallVector<Sharding>(op->getNumOperands()), {bySequence(op->getResult(0))}});
  }

  /// The entry point `logits` looks one position up, which only one rank has.
  bool picksRow(Operation *op) {
    auto lookUp = dyn_cast<gpt::EmbeddingOp>(op);
    if (!lookUp || lookUp.getRank() ||
        current[lookUp.getTable()].sharding != Sharding(cutAlong(lookUp.getTable(), 0)) ||
        gpt::typeOf(lookUp.getIds()).getNumElements() > 1)
      return false;
    const Value rank = readRank(b, Axes::Context);
    cast<gpt::EmbeddingOp>(
        apply(op, {{current[lookUp.getTable()].sharding, Sharding::Whole}, {Sharding::Partial}}))
        .getRankMutable()
        .assign(rank);
    return true;
  }

  void rewriteDropout(gpt::DropoutOp op) {
    if (!op.getKey() || !hasTokens(op) || op.getType().getRank() < 3) {
      apply(op, uniformForm(op));
      return;
    }
    if (!key)
      key = changeKey(b(get(op.getKey(), Sharding::Whole)), KeyWord::FirstSample, shares.ranks,
                      readRank(b, Axes::Context));
    auto local =
        cast<gpt::DropoutOp>(apply(op, {{bySequence(op), Sharding::Whole}, {bySequence(op)}}));
    local.getKeyMutable().assign(key);
    local.setRandomSliceAttr(gpt::RandomSliceAttr::get(
        op.getContext(), gpt::rowsOf(gpt::shapeOf(local).drop_front()), 0, 0, 0, 0, shares.ranks));
  }

  bool isForWholeSequence(gpt::RotaryTableOp op) const {
    return !op.getPositions() && gpt::shapeOf(op.getCos()).front() == sequence;
  }

  void rewriteTable(gpt::RotaryTableOp op) {
    const gpt::Expr all = b.iota({1, sequence}, 1);
    const Value positions = shares.sliceSplit(all, cutAlong(all, 1));
    auto local = cast<gpt::RotaryTableOp>(builder.clone(*op));
    local.getPositionsMutable().assign(positions);
    for (auto [whole, part] : llvm::zip_equal(op.getResults(), local.getResults())) {
      const Sharding sharding(cutAlong(whole, 0));
      const ArrayRef<int64_t> shape = shares.localType(whole, sharding).getShape();
      part.setType(gpt::typeOf(whole).clone({1, shape[0], shape[1], shape[2]}));
      current[whole] = {b(part).reshape(shape), sharding};
    }
  }

  /// Whether the op's rule forbids splitting the sequence, yet a rank can apply it to its tokens. A
  /// rank sorts its own tokens by expert, and `gpt-exchange-heads` mends the ops that mix tokens.
  bool takesOwnTokens(Operation *op) const {
    return (runsAlongSequence(op) ||
            isa<gpt::RotaryTableOp, gpt::SortChoicesOp, gpt::DispatchOp, gpt::CombineOp,
                gpt::GatesGradOp, gpt::GroupedLinearOp, gpt::GroupedMatmulOp, gpt::GroupedSumOp>(
                op)) &&
           op->getNumOperands() && hasTokens(op->getOperand(0));
  }

  void applyToOwnTokens(Operation *op) {
    const gpt::DimensionRule rule = *cast<gpt::HasDimensionRule>(op).getDimensionRule();
    const int position = rule.tensors[0][1].front();
    Form form;
    for (auto [value, tensor] :
         llvm::zip(llvm::concat<Value>(op->getOperands(), op->getResults()), rule.tensors)) {
      const bool isOperand = form.operands.size() < op->getNumOperands();
      const bool isOwn =
          value.getDefiningOp<gpt::SortChoicesOp>() || isRecurrentStates(value) || !isOperand;
      Sharding sharding = isOwn ? Sharding::Partial : Sharding::Whole;
      if (const std::optional<int64_t> dimension = dimensionOf(tensor, position))
        sharding = Sharding(cutAlong(value, *dimension));
      else if (tensor.empty() && hasTokens(value)) // The documents' starts.
        sharding = bySequence(value);
      (isOperand ? form.operands : form.results).push_back(sharding);
    }
    Operation *local = apply(op, form);
    if (runsAlongSequence(op))
      local->setDiscardableAttr(overContextAttrName, builder.getUnitAttr());
    if (auto recurrent = dyn_cast<gpt::GatedDeltaRuleOp>(local)) {
      SmallVector<int64_t> shape(gpt::shapeOf(recurrent.getStates()));
      shape[2] = ceilDiv(sequence / shares.ranks, GatedDeltaRuleShape::chunkRows);
      recurrent.getStates().setType(gpt::typeOf(recurrent.getStates()).clone(shape));
    }
  }

  const int64_t sequence;
  Value key; ///< Dropout's, with its first sample counted in parts of sequences.
};

struct ContextParallel : impl::ContextParallelBase<ContextParallel> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(addAxis(getOperation(), Axes::Context, ranks)))
      return signalPassFailure();
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      gpt::ReadOp tokens = entry.isExternal() ? nullptr : findTokens(entry.front());
      if (!tokens || !isSplitByContext(tokens))
        continue;
      if (const int64_t sequence = gpt::shapeOf(tokens).back(); sequence % ranks) {
        entry.emitError() << ranks.getValue() << " context ranks cannot share a sequence of "
                          << sequence << " evenly";
        return signalPassFailure();
      }
      ContextProgram(tokens, ranks).rewriteAll(entry.front());
      eraseDeadOps(entry.front());
    }
  }
};

} // namespace
} // namespace gptc
