// One scan builds each op's per-rank version just before it, and the originals are erased at the
// end. Most ops only get smaller tensors; embeddings, losses and split norms are rewritten here.
#include "Propagation.h"

#include "Forms.h"
#include "SplitNorm.h"
#include "gptc/Dialect/Gpt/Origin.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "lib/Transforms/Utils/SplitSoftmax.h"
#include "support/contract/Manifest.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {
namespace {

class Propagation {
public:
  Propagation(const SymbolTable &symbols, ShardBuilder shares, Location location)
      : symbols(symbols), shares(std::move(shares)), builder(location.getContext()),
        b(builder, location) {}

  void rewrite(Operation *op) {
    builder.setInsertionPoint(op);
    builder.setOrigin(gpt::originOf(op));
    // The fused loss's gradient runs together with the loss.
    backward = gpt::originOf(op).getPhase() == gpt::Phase::Backward &&
               !isa<gpt::LinearCrossEntropyGradOp>(op);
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
    if (!form.results.empty() && form.results.front() != Sharding::Whole)
      adjust(op, local, form.results.front());
  }

private:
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

  /// Reduces a partial value once for all its later uses. An activation is reduce-scattered by
  /// tokens, which is sequence parallelism.
  Sharding settle(Value value) {
    Share &share = current[value];
    if (share.sharding == Sharding::Partial) {
      const ArrayRef<int64_t> shape = gpt::shapeOf(value);
      const Sharding summed =
          shape.size() > 2 && shares.hasTokens(shape) ? Sharding::Tokens : Sharding::Whole;
      share = {shares.convert(b, value, share, summed), summed};
    }
    return share.sharding;
  }

  /// Returns `value` in the `wanted` sharding. The backward pass repeats the conversion, so that
  /// only a rank's own tokens are saved for it.
  Value get(Value value, const Sharding &wanted) {
    if (wanted != Sharding::Partial)
      settle(value);
    Value &known = converted[{value, 2 * wanted.kind + backward, wanted.split}];
    if (!known)
      known = shares.convert(b, value, current[value], wanted);
    return known;
  }

  Operation *apply(Operation *op, const Form &form) {
    SmallVector<Value> operands;
    for (auto [operand, sharding] : llvm::zip_equal(op->getOperands(), form.operands)) {
      operands.push_back(get(operand, sharding));
      // A sum over tokens would count the padding, which need not even be finite.
      if (sharding == Sharding::Tokens && llvm::is_contained(form.results, Sharding::Partial))
        operands.back() = shares.clearPadding(b(operands.back()));
    }
    Operation *local = builder.clone(*op);
    local->setOperands(operands);
    for (auto [whole, part, sharding] :
         llvm::zip_equal(op->getResults(), local->getResults(), form.results)) {
      part.setType(shares.localType(whole, sharding));
      current[whole] = {part, sharding};
    }
    return local;
  }

  /// Fixes up a per-rank op whose meaning depends on more than its operands.
  void adjust(Operation *op, Operation *local, const Sharding &result) {
    if (auto adaptable = dyn_cast<gpt::HasLocalForm>(local))
      adaptable.localize(gpt::shapeOf(op->getResult(0)), result == Sharding::Tokens);
    // A bias is added once, after the ranks' partial products have been summed.
    llvm::TypeSwitch<Operation *>(local).Case<gpt::LinearOp, gpt::MatmulOp, gpt::RouterOp>(
        [&](auto product) {
          const Value bias = product.getBias();
          if (!bias || result != Sharding::Partial)
            return;
          product.getBiasMutable().clear();
          settle(op->getResult(0));
          Value &sum = current[op->getResult(0)].local;
          sum = b.make<gpt::AddOp>(sum.getType(), sum, bias);
        });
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
    const Value rank = readTensorRank(b);
    cast<gpt::EmbeddingOp>(apply(op, {{table, Sharding::Whole}, {Sharding::Partial}}))
        .getRankMutable()
        .assign(rank);
    return true;
  }

  bool rewriteSpecially(gpt::EmbeddingGradOp op) {
    auto into = op->hasOneUse() ? dyn_cast<gpt::AccumulateOp>(*op->user_begin()) : nullptr;
    if (!into || !isCut(shardingOf(into.getState()), 0))
      return false;
    const Value rank = readTensorRank(b);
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
    Form form{SmallVector<Sharding>(op->getNumOperands()),
              SmallVector<Sharding>(op->getNumResults())};
    if (isCut(weight, 0)) {
      constexpr bool gradient = std::is_same_v<Op, gpt::LinearCrossEntropyGradOp>;
      form.operands[1] = weight;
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
      return apply(op, {SmallVector<Sharding>(op->getNumOperands()),
                        SmallVector<Sharding>(op->getNumResults())});
    const Value local = get(op.getLogits(), logits);
    std::optional<SplitSoftmax> &softmax =
        softmaxes[{op.getLogits(), op.getTargets(), op.getLabelSmoothingAttr()}];
    if (!softmax) {
      const Value targets = get(op.getTargets(), Sharding::Whole);
      softmax.emplace(b, VocabularyShard(b, gpt::shapeOf(local).back(), op.getClasses()), local,
                      targets, op.getLabelSmoothing().convertToDouble());
    }
    if constexpr (std::is_same_v<Op, gpt::CrossEntropyOp>) {
      for (auto [whole, sum] : llvm::zip(op.getResults(), softmax->losses(b, !!op.getSquares())))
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
  const ShardBuilder shares;
  gpt::OriginBuilder builder;
  gpt::ExprBuilder b;
  bool backward = false;
  DenseMap<Value, Share> current;
  DenseMap<std::tuple<Value, int, Attribute>, Value> converted;
  DenseMap<std::tuple<Value, Value, Attribute>, std::optional<SplitSoftmax>> softmaxes;
  DenseMap<Value, SplitNorm> norms;
};

} // namespace

bool propagateShardings(Block &entry, const SymbolTable &symbols, int64_t ranks) {
  auto reads = entry.getOps<gpt::ReadOp>();
  const auto tokens = llvm::find_if(reads, [](gpt::ReadOp read) {
    const StringRef name = read.getState();
    return name.starts_with(states::batchPrefix) || name.starts_with(states::promptPrefix) ||
           name == states::prefillTokens || name == states::decodeToken;
  });
  if (tokens == reads.end())
    return false;
  Propagation propagation(symbols, ShardBuilder(ranks, gpt::shapeOf(*tokens)), (*tokens).getLoc());
  const SmallVector<Operation *> ops =
      llvm::to_vector(llvm::make_pointer_range(entry.without_terminator()));
  for (Operation *op : ops)
    propagation.rewrite(op);
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  return true;
}

} // namespace gptc
