// Most ops only get smaller tensors. Embeddings, losses and split norms are rewritten here.
#include "Propagation.h"

#include "LocalProgram.h"
#include "SplitNorm.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "lib/Transforms/Utils/SplitSoftmax.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {
namespace {

class Propagation : public LocalProgram {
public:
  Propagation(const SymbolTable &symbols, ShardBuilder shares, Location location)
      : LocalProgram(std::move(shares), location), symbols(symbols) {}

private:
  void rewrite(Operation *op) override {
    const bool done =
        llvm::TypeSwitch<Operation *, bool>(op)
            .Case<gpt::ReadOp, gpt::AccumulateOp, gpt::WriteOp, gpt::AddOp, gpt::EmbeddingOp,
                  gpt::EmbeddingGradOp, gpt::LinearCrossEntropyOp, gpt::LinearCrossEntropyGradOp,
                  gpt::CrossEntropyOp, gpt::CrossEntropyGradOp, gpt::RmsNormOp, gpt::NormGradOp>(
                [&](auto special) { return rewriteSpecially(special); })
            .Default(false);
    if (done || defersReduction(op))
      return;
    const SmallVector<Sharding> held =
        llvm::map_to_vector(op->getOperands(), [&](Value operand) { return settle(operand); });
    Form form = chooseForm(op, held, shares);
    // The ranks' partial results are summed later, so only one rank may add the experts' biases.
    if (auto grouped = dyn_cast<gpt::GroupedLinearOp>(op);
        grouped && grouped.getBias() && form.results.front() == Sharding::Partial)
      form.operands.back() = Sharding::Partial;
    if (!backward)
      warnOfGathering(op, held, form);
    Operation *local = apply(op, form);
    if (auto adaptable = dyn_cast<gpt::HasLocalForm>(local);
        adaptable && form.results.front() != Sharding::Whole)
      adaptable.localize(gpt::shapeOf(op->getResult(0)), form.results.front() == Sharding::Tokens);
    addBiasOnce(op, local);
  }

  void warnOfGathering(Operation *op, ArrayRef<Sharding> held, const Form &form) const {
    for (auto [operand, has, needs] : llvm::zip(op->getOperands(), held, form.operands))
      if (has.kind == Sharding::Split && needs.kind != Sharding::Split)
        emitWarning(op->getLoc()) << shares.ranks << " tensor ranks cannot share " << op->getName()
                                  << " along its operand's split dimension, of "
                                  << gpt::shapeOf(operand)[has.split.getDimension()]
                                  << ", so each gathers the whole operand, which is slow";
  }

  /// An op that is linear in a partial operand can defer the reduction to its result, which is
  /// smaller.
  bool defersReduction(Operation *op) {
    if (!op->hasTrait<gpt::LinearInFirst>() ||
        current[op->getOperand(0)].sharding != Sharding::Partial)
      return false;
    Form form{SmallVector<Sharding>(op->getNumOperands()), {Sharding::Partial}};
    form.operands.front() = Sharding::Partial;
    return apply(op, form);
  }

  Sharding shardingOf(StringRef state) const {
    return Sharding(symbols.lookup<gpt::StateOp>(state).getSplit());
  }

  /// Whether `dimension` is split so that each rank has one contiguous range of it.
  static bool isCut(const Sharding &sharding, int64_t dimension) {
    return sharding.kind == Sharding::Split && sharding.split.getDimension() == dimension &&
           sharding.split.getSegments().size() == 1;
  }

  bool rewriteSpecially(gpt::ReadOp op) { return apply(op, {{}, {shardingOf(op.getState())}}); }
  bool rewriteSpecially(gpt::WriteOp op) { return apply(op, {{shardingOf(op.getState())}, {}}); }

  bool rewriteSpecially(gpt::AccumulateOp op) {
    const bool partial = symbols.lookup<gpt::StateOp>(op.getState()).getPartialAxes() != Axes::None;
    return apply(op, {{partial ? Sharding::Partial : shardingOf(op.getState())}, {}});
  }

  /// The sum of two partial values stays partial, so it needs only one collective.
  bool rewriteSpecially(gpt::AddOp op) {
    const Sharding partial = Sharding::Partial;
    return current[op.getLhs()].sharding == partial && current[op.getRhs()].sharding == partial &&
           apply(op, {{partial, partial}, {partial}});
  }

  bool rewriteSpecially(gpt::EmbeddingOp op) {
    const Sharding table = settle(op.getTable());
    if (!isCut(table, 0))
      return false;
    const Value rank = readRank(b, Axes::Tensor);
    cast<gpt::EmbeddingOp>(apply(op, {{table, Sharding::Whole}, {Sharding::Partial}}))
        .getRankMutable()
        .assign(rank);
    return true;
  }

  bool rewriteSpecially(gpt::EmbeddingGradOp op) {
    auto into = op->hasOneUse() ? dyn_cast<gpt::AccumulateOp>(*op->user_begin()) : nullptr;
    if (!into || !isCut(shardingOf(into.getState()), 0))
      return false;
    const Value rank = readRank(b, Axes::Tensor);
    cast<gpt::EmbeddingGradOp>(
        apply(op, {{Sharding::Whole, Sharding::Whole}, {shardingOf(into.getState())}}))
        .getRankMutable()
        .assign(rank);
    return true;
  }

  template <typename Op>
    requires llvm::is_one_of<Op, gpt::LinearCrossEntropyOp, gpt::LinearCrossEntropyGradOp>::value
  bool rewriteSpecially(Op op) {
    const Sharding weight = settle(op.getWeight());
    Form form = uniformForm(op);
    if (isCut(weight, 0)) {
      constexpr bool gradient = std::is_same_v<Op, gpt::LinearCrossEntropyGradOp>;
      form.operands[1] = weight;
      if (!op.getTeacher().empty())
        form.operands[op.getTeacher().getBeginOperandIndex() + 1] = weight;
      if (gradient)
        form.results = {Sharding::Partial, weight};
      for (auto [index, extra] : llvm::enumerate(op.getExtras())) {
        const bool row = gpt::typeOf(extra).getNumElements() > 1;
        form.operands[3 + gradient + index] = row ? weight : Sharding::Whole;
        if (gradient)
          form.results.push_back(row ? weight : Sharding::Partial);
      }
    }
    cast<Op>(apply(op, form)).setSplit(isCut(weight, 0));
    return true;
  }

  template <typename Op>
    requires llvm::is_one_of<Op, gpt::CrossEntropyOp, gpt::CrossEntropyGradOp>::value
  bool rewriteSpecially(Op op) {
    const Sharding logits = settle(op.getLogits());
    if (!isCut(logits, gpt::typeOf(op.getLogits()).getRank() - 1))
      return apply(op, uniformForm(op));
    const Value local = get(op.getLogits(), logits);
    std::optional<SplitSoftmax> &softmax =
        softmaxes[{op.getLogits(), op.getTargets(), op.getLabelSmoothingAttr()}];
    if (!softmax) {
      const Value targets = get(op.getTargets(), Sharding::Whole);
      softmax.emplace(b, VocabularyShard(b, gpt::shapeOf(local).back(), op.getClasses()), local,
                      targets, op.getLabelSmoothing().convertToDouble());
    }
    if constexpr (std::is_same_v<Op, gpt::CrossEntropyOp>) {
      for (auto [whole, sum] : llvm::zip(op.getResults(), softmax->losses(b, op.getResultTypes())))
        current[whole] = {sum, Sharding::Whole};
    } else {
      const Value seed = get(op.getSeed(), Sharding::Whole);
      const Value squaresSeed =
          op.getSquaresSeed() ? get(op.getSquaresSeed(), Sharding::Whole) : nullptr;
      const Value gradient = softmax->gradient(b, local, seed, squaresSeed);
      current[op] = {gradient, logits};
    }
    return true;
  }

  /// Null unless the norm's input is split by columns. Cached, so that the norm's gradient, and the
  /// norm if it is recomputed, reuse the sums that the forward pass all-reduced.
  const SplitNorm *splitNormOf(Value input) {
    const Sharding sharding = settle(input);
    if (!isCut(sharding, gpt::typeOf(input).getRank() - 1))
      return nullptr;
    return &norms.try_emplace(input, b, get(input, sharding), shares.ranks).first->second;
  }

  /// The sharding of a gain that matches a split norm's columns.
  static Sharding cutGain(Value gain) {
    return Sharding(gpt::SplitAttr::get(gain.getContext(), 0, gpt::shapeOf(gain)));
  }

  bool rewriteSpecially(gpt::RmsNormOp op) {
    const SplitNorm *norm = splitNormOf(op.getInput());
    if (!norm)
      return false;
    const Value gain = get(op.getGain(), cutGain(op.getGain()));
    const Share result{norm->forward(b, gain, op), settle(op.getInput())};
    current[op] = result;
    return true;
  }

  bool rewriteSpecially(gpt::NormGradOp op) {
    const SplitNorm *norm = op.getCentered() ? nullptr : splitNormOf(op.getInput());
    if (!norm)
      return false;
    const Sharding rows = settle(op.getInput()), gains = cutGain(op.getGain());
    const Value gain = get(op.getGain(), gains);
    const auto [ofInput, ofGain] = norm->backward(b, gain, get(op.getGradient(), rows), op);
    current[op.getInputGradient()] = {ofInput, rows};
    current[op.getGainGradient()] = {ofGain, gains};
    return true;
  }

  const SymbolTable &symbols;
  DenseMap<std::tuple<Value, Value, Attribute>, std::optional<SplitSoftmax>> softmaxes;
  DenseMap<Value, SplitNorm> norms;
};

} // namespace

bool propagateShardings(Block &entry, const SymbolTable &symbols, int64_t ranks) {
  gpt::ReadOp tokens = findTokens(entry);
  if (!tokens)
    return false;
  SmallVector<int64_t> shape(gpt::shapeOf(tokens));
  if (isSplitByContext(tokens))
    shape.back() /= gpt::meshOf(tokens).context;
  Propagation(symbols, ShardBuilder(Axes::Tensor, ranks, shape), tokens.getLoc()).rewriteAll(entry);
  return true;
}

} // namespace gptc
