// Expands clipping and the optimizer's formula over flat state.
#include "gptc/Transforms/Passes.h"

#include "Orthogonalize.h"
#include "UpdateGroups.h"
#include "gptc/Dialect/Gpt/Formula.h"
#include "gptc/Transforms/Optimizers.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/Manifest.h"
#include "support/contract/OptimizerInputs.h"

#include <map>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_EXPANDOPTIMIZER
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Every rank gets the same bits, so all of them clip alike and skip the same steps.
gpt::Expr globalNorm(gpt::ExprBuilder &b, ModuleOp module, ArrayRef<UpdateGroup> groups,
                     Axes spread) {
  gpt::StateOp sum = declareState(module, gpt::Kind::Counter, "gradient_squares",
                                  RankedTensorType::get({}, b.ops.getF32Type()));
  sum.setTransient(true);
  for (const UpdateGroup &group : groups) {
    const gpt::Expr gradient = b.make<gpt::ReadOp>(group.gradients);
    gpt::Expr squares = gradient * gradient;
    if (group.holders > 1)
      squares = squares * (1.0 / group.holders);
    b.create<gpt::AccumulateOp>(sum.getSymName(), squares.total());
  }
  gpt::Expr total = b.make<gpt::ReadOp>(sum);
  if (spread != Axes::None)
    total = b.collective(gpt::CollectiveKind::AllReduce, spread, total, {});
  return total.apply<gpt::SqrtOp>();
}

class UpdateBuilder {
public:
  UpdateBuilder(gpt::UpdateOp op, gpt::OptimizerOp optimizer)
      : op(op), optimizer(optimizer), module(op->getParentOfType<ModuleOp>()),
        builder(op.getContext()), b(builder, op.getLoc()) {}

  /// Returns the gradient's norm.
  Value build(ArrayRef<UpdateGroup> groups, Axes spread) {
    builder.setInsertionPoint(op);
    builder.setOrigin(gpt::Phase::Update, "global_norm");
    const gpt::Expr norm = unscaled(globalNorm(b, module, groups, spread));

    // Everything that is the same for all elements comes first, to make one small kernel.
    builder.setOrigin(gpt::Phase::Update, "clip");
    zero = b.constant(0);
    const gpt::Expr one = b.constant(1);
    const gpt::Expr ratio = b(op.getClip()) / (norm + 1e-6);
    scale = unscaled(b.where(zero, Less, op.getClip(), b.where(ratio, Less, one, ratio, one), one));
    proceed = countIfFinite(b, norm, op.getCount(), zero);
    unscale = unscaled(one);
    SmallVector<UpdateGroup> elementwise, ofMuon;
    for (UpdateGroup group : groups) {
      if (!rates.contains(group.rates))
        rates[group.rates] = prepare(group.rates);
      (group.weights.getMatrices() ? ofMuon : elementwise).push_back(group);
    }

    builder.setOrigin(gpt::Phase::Update, optimizer.getKernel());
    for (const UpdateGroup &group : elementwise)
      updateElementwise(group);
    if (!ofMuon.empty())
      updateWithMuon(ofMuon);
    return norm;
  }

private:
  using enum gpt::Comparison;
  using Writes = SmallVector<std::pair<gpt::StateOp, Value>>;

  /// The scalars of one `RateClass`.
  struct Rates {
    IRMapping formula; ///< The optimizer's values that depend only on its inputs.
    Value lr, shrink;  ///< For Muon.
  };

  gpt::Expr unscaled(gpt::Expr x) { return op.getLossScale() ? x / b(op.getLossScale()) : x; }
  gpt::Expr read(gpt::StateOp state) { return b.make<gpt::ReadOp>(state); }
  Value unlessSkipped(Value next, Value old) { return b.where(zero, Less, proceed, next, old); }

  gpt::Expr input(StringRef name) {
    Value &known = inputs[name];
    if (!known)
      known = read(declareState(module, gpt::Kind::Input, states::optimizerPrefix + name,
                                op.getCount().getType()));
    return b(known);
  }

  Rates prepare(RateClass of) {
    using namespace optimizerInputs;
    const auto own = [&](StringRef name) {
      if (name != lr && name != weightDecay)
        return input(name);
      if (of.group >= 0)
        return input(ofGroup(of.group, name == lr ? lr : of.undecayed ? vectorDecay : weightDecay));
      return name == weightDecay && of.undecayed ? b(zero) : input(name);
    };
    Rates found;
    const ArrayRef<BlockArgument> arguments = optimizer.getBody()->getArguments();
    for (auto [name, argument] :
         llvm::zip_equal(optimizer.getInputs().getAsValueRange<StringAttr>(),
                         arguments.take_back(optimizer.getInputs().size())))
      found.formula.map(argument, Value(own(name)));
    gpt::applyFormula(b, *optimizer.getBody(), found.formula);
    found.lr = own(lr);
    found.shrink = 1.0 - b(found.lr) * own(weightDecay);
    return found;
  }

  void updateElementwise(UpdateGroup group) {
    const gpt::Expr w = read(group.weights);
    const auto slots =
        llvm::map_to_vector(group.slots, [&](gpt::StateOp slot) -> Value { return read(slot); });
    const gpt::Expr summed = read(group.gradients), g = summed * b(scale);
    Block &formula = *optimizer.getBody();
    IRMapping values = rates[group.rates].formula;
    values.map(formula.getArguments(), ValueRange{w, g});
    values.map(formula.getArguments().drop_front(2), slots);
    const SmallVector<Value> next = gpt::applyFormula(b, formula, values);
    // In padding a formula may divide 0 by 0, and products would spread the NaN.
    const Value number = b.where(next[0], Equal, next[0], next[0], w);
    const Value weights =
        b.where(w, Equal, zero, b.where(summed, Equal, zero, number, next[0]), next[0]);
    Writes writes;
    for (auto [slot, after, before] : llvm::zip_equal(group.slots, llvm::drop_begin(next), slots))
      writes.emplace_back(slot, unlessSkipped(after, before));
    finish(group, w, weights, summed, writes);
  }

  /// M ← μ M + (1 - μ) G;  W ← W (1 - lr decay) - lr orthogonalized((1 - μ) G + μ M)
  void updateWithMuon(MutableArrayRef<UpdateGroup> groups) {
    builder.setOrigin(gpt::Phase::Update, "muon");
    const gpt::Expr kept = input(optimizerInputs::momentum);
    const gpt::Expr added = input(optimizerInputs::momentumComplement);
    gpt::StateOp used = groups.front().copies ? groups.front().copies : groups.front().weights;
    const Type element = used.getTensorType().getElementType();
    const auto produce = [&](size_t index) {
      gpt::StateOp slot = groups[index].slots.front();
      const gpt::Expr before = read(slot), summed = read(groups[index].gradients);
      const gpt::Expr fresh = summed * b(scale) * added;
      const gpt::Expr momentum = before * kept + fresh;
      const gpt::Expr ahead = fresh + momentum * kept;
      // bf16 has f32's range, so it can be sent before it is normalized.
      const gpt::Expr sent = element.isBF16() ? ahead.convert(element) : ahead;
      b.create<gpt::WriteOp>(slot.getSymName(), unlessSkipped(momentum, before));
      return sent;
    };
    const auto consume = [&](size_t index, gpt::Expr direction) {
      const Rates &own = rates[groups[index].rates];
      const gpt::Expr w = read(groups[index].weights), summed = read(groups[index].gradients);
      finish(groups[index], w, w * b(own.shrink) - direction * b(own.lr), summed, {});
    };
    orthogonalize(builder, b, llvm::map_to_vector(groups, std::mem_fn(&UpdateGroup::weights)),
                  element, produce, consume);
  }

  /// Writes the next weights and `slots`, clears the gradients and refreshes the copies.
  void finish(UpdateGroup group, Value old, Value next, gpt::Expr summed, const Writes &slots) {
    const gpt::Expr unclipped = op.getLossScale() ? summed * b(unscale) : summed;
    const gpt::Expr weights =
        b.where(zero, Less, op.getExposeGradients(), unclipped, unlessSkipped(next, old));
    Writes writes{{group.weights, weights}};
    writes.append(slots);
    // The update runs on the side (host or device) that holds its slots. Gradients on the other
    // side are cleared by a separate kernel, to avoid transferring zeros.
    const bool clearsApart = group.gradients.getHost() != writes.back().first.getHost();
    if (!clearsApart)
      writes.emplace_back(group.gradients, b.filled(gpt::typeOf(summed), 0));
    if (group.copies)
      writes.emplace_back(group.copies,
                          weights.convert(group.copies.getTensorType().getElementType()));
    for (auto [written, value] : writes)
      b.create<gpt::WriteOp>(written.getSymName(), value);
    if (clearsApart)
      b.create<gpt::WriteOp>(group.gradients.getSymName(), b.filled(gpt::typeOf(summed), 0));
  }

  gpt::UpdateOp op;
  gpt::OptimizerOp optimizer;
  ModuleOp module;
  gpt::OriginBuilder builder;
  gpt::ExprBuilder b;
  Value zero, scale, unscale, proceed;
  llvm::StringMap<Value> inputs;
  std::map<RateClass, Rates> rates;
};

struct ExpandOptimizer : impl::ExpandOptimizerBase<ExpandOptimizer> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<gpt::UpdateOp> updates;
    getOperation().walk([&](gpt::UpdateOp op) { updates.push_back(op); });
    if (updates.empty())
      return;
    if (updates.size() > 1) {
      updates[1].emitError("a module can have only one update");
      return signalPassFailure();
    }
    gpt::UpdateOp update = updates.front();
    gpt::OptimizerOp optimizer = optimizerOf(getOperation());
    const SymbolTable symbols(getOperation());
    SmallVector<gpt::StateOp> parameters;
    for (auto name : update.getParameters().getAsRange<FlatSymbolRefAttr>()) {
      auto parameter = parameters.emplace_back(symbols.lookup<gpt::StateOp>(name.getAttr()));
      if (!parameter.getTensorType().getElementType().isF32()) {
        parameter.emitError("a trained parameter must be f32; convert it after reading it");
        return signalPassFailure();
      }
    }
    const auto slots = llvm::to_vector(optimizer.getSlots().getAsValueRange<StringAttr>());
    update.replaceAllUsesWith(UpdateBuilder(update, optimizer)
                                  .build(formGroups(parameters, slots, symbols, decayVectors),
                                         normAxesOf(parameters, gpt::meshOf(update))));
    update.erase();
    optimizer.erase();
  }
};

} // namespace
} // namespace gptc
