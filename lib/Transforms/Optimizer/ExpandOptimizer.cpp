// Expands clipping and the optimizer's formula over flat state.
#include "gptc/Transforms/Passes.h"

#include "gptc/Transforms/Optimizers.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "support/base/Format.h"
#include "support/contract/KernelShapes.h"

#include <map>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_EXPANDOPTIMIZER
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// The row length of flat state: long enough to amortise a row's reduction, and short enough to
/// waste little on padding.
constexpr int64_t flatColumns = 1024;

/// Parameters that are updated alike. Padding has a zero gradient, so it stays zero.
struct Group {
  bool decays;
  int holders; ///< How many of the ranks that sum the norm hold replicas of these elements.
  gpt::StateOp weights, gradients;
  SmallVector<gpt::StateOp> slots;
  gpt::StateOp copies; ///< Null in fp32.
};

/// A parameter's state of one kind, or null. `slot` is empty for any kind but a slot.
gpt::StateOp stateOf(gpt::StateOp parameter, gpt::Kind kind, StringRef slot,
                     const SymbolTable &symbols) {
  if (kind == gpt::Kind::Parameter)
    return parameter;
  return symbols.lookup<gpt::StateOp>(slot.empty() ? parameter.getCompanionName(kind)
                                                   : parameter.getSlotName(slot));
}

/// Packs the parameters' states of one kind into a flat state. Returns null if they have none.
gpt::StateOp flatten(ArrayRef<gpt::StateOp> parameters, gpt::Kind kind, StringRef slot,
                     StringRef group, const SymbolTable &symbols) {
  const std::string name =
      ("flat." + group + "." + (slot.empty() ? gpt::stringifyKind(kind) : slot)).str();
  int64_t size = 0;
  Type element;
  bool host = false;
  for (gpt::StateOp parameter : parameters) {
    if (gpt::StateOp member = stateOf(parameter, kind, slot, symbols)) {
      member.setWithin(name);
      member.setOffset(size);
      element = member.getTensorType().getElementType();
      host = member.getHost();
    }
    // The same offsets must leave a 16-bit copy aligned too.
    size += roundUp(parameter.getTensorType().getNumElements(),
                    bufferAlignment / elementBytes(ElementType::BF16));
  }
  if (!element)
    return nullptr;
  gpt::StateOp flat =
      declareState(cast<ModuleOp>(symbols.getOp()), kind, name,
                   RankedTensorType::get({ceilDiv(size, flatColumns), flatColumns}, element));
  flat.setHost(host);
  if (!slot.empty())
    flat.setHolds(slot);
  return flat;
}

/// The axes along which any of the parameters is sharded or split.
Axes spreadOf(ArrayRef<gpt::StateOp> parameters) {
  Axes spread = Axes::None;
  for (gpt::StateOp parameter : parameters)
    spread =
        spread | parameter.getShardAxes() | parameter.getSplitAxes() | parameter.getRangeAxes();
  return spread;
}

/// The ranks that sum the norm. A stage cannot know how the others spread their parameters.
Axes normAxesOf(ArrayRef<gpt::StateOp> parameters, const Mesh &mesh) {
  return mesh.communicatorFor(mesh.pipeline > 1 ? Axes::All : spreadOf(parameters));
}

/// `find(kind, slot)` gives each of the group's states.
Group makeGroup(bool decays, int holders, const Optimizer &optimizer,
                function_ref<gpt::StateOp(gpt::Kind, StringRef)> find) {
  using enum gpt::Kind;
  Group group{decays, holders, find(Parameter, ""), find(Gradient, ""), {}, {}};
  for (const StringRef slot : optimizer.slots)
    group.slots.push_back(find(Slot, slot));
  group.copies = find(Copy, "");
  return group;
}

SmallVector<Group> formGroups(ArrayRef<gpt::StateOp> parameters, const Optimizer &optimizer,
                              const SymbolTable &symbols, bool decayVectors, Axes spread) {
  SmallVector<Group> groups;
  std::map<std::tuple<bool, int, bool>, SmallVector<gpt::StateOp>> alike;
  for (gpt::StateOp parameter : parameters) {
    const bool decays = decayVectors || parameter.getTensorType().getRank() >= 2;
    const Mesh mesh = gpt::meshOf(parameter);
    const int stages = parameter.getStages() ? static_cast<int>(parameter.getStages()->size()) : 1;
    const int holders =
        mesh.size(spread) / mesh.size(spreadOf(parameter) | Axes::Pipeline) * stages;
    Group own = makeGroup(decays, holders, optimizer, [&](gpt::Kind kind, StringRef slot) {
      return stateOf(parameter, kind, slot, symbols);
    });
    const bool offloaded =
        parameter.getHost() || (own.copies && own.copies.getHost()) ||
        llvm::any_of(own.slots, [](gpt::StateOp slot) { return slot.getHost(); });
    if (parameter.getByRank() || (own.copies && own.copies.getByRank()))
      groups.push_back(own);
    else
      alike[{!decays, holders, offloaded}].push_back(parameter);
  }
  for (const auto &[key, members] : alike) {
    const auto [undecayed, holders, offloaded] = key;
    const std::string name =
        strFormat("{}{}{}", undecayed ? "undecayed" : "decayed",
                  holders > 1 ? strFormat(".x{}", holders) : "", offloaded ? ".offloaded" : "");
    Group &group = groups.emplace_back(
        makeGroup(!undecayed, holders, optimizer, [&](gpt::Kind kind, StringRef slot) {
          return flatten(members, kind, slot, name, symbols);
        }));
    if (group.copies)
      group.copies.setParameter(group.weights.getSymName());
  }
  return groups;
}

/// Every rank gets the same bits, so all of them clip alike and skip the same steps.
gpt::Expr globalNorm(gpt::ExprBuilder &b, ModuleOp module, ArrayRef<Group> groups, Axes spread) {
  gpt::StateOp sum = declareState(module, gpt::Kind::Counter, "gradient_squares",
                                  RankedTensorType::get({}, b.ops.getF32Type()));
  sum.setTransient(true);
  for (const Group &group : groups) {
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

void expand(gpt::UpdateOp op, const Optimizer &optimizer, ArrayRef<Group> groups, Axes spread) {
  using enum gpt::Comparison;
  gpt::OriginBuilder builder(op.getContext());
  builder.setInsertionPoint(op);
  gpt::ExprBuilder b(builder, op.getLoc());

  builder.setOrigin(gpt::Phase::Update, "global_norm");
  const auto unscaled = [&](gpt::Expr x) {
    return op.getLossScale() ? x / b(op.getLossScale()) : x;
  };
  const gpt::Expr norm = unscaled(globalNorm(b, op->getParentOfType<ModuleOp>(), groups, spread));

  // Everything that is the same for all elements comes first, to make one small kernel.
  builder.setOrigin(gpt::Phase::Update, "clip");
  const gpt::Expr zero = b.constant(0);
  const gpt::Expr one = b.constant(1);
  const gpt::Expr ratio = b(op.getClip()) / (norm + 1e-6);
  const gpt::Expr scale =
      unscaled(b.where(zero, Less, op.getClip(), b.where(ratio, Less, one, ratio, one), one));
  const gpt::Expr proceed =
      b.where(norm, Less, b.constant(std::numeric_limits<double>::infinity()), op.getCount(), zero);
  const gpt::Expr unscale = unscaled(one);
  Optimizer::Scalars scalars;
  for (auto [name, value] : llvm::zip_equal(optimizer.scalars, op.getScalars()))
    scalars[name] = value;
  const Optimizer::Step step = optimizer.prepare(b, b(op.getRate()), scalars);

  builder.setOrigin(gpt::Phase::Update, optimizer.name);
  for (Group group : groups) {
    Optimizer::State state{b.make<gpt::ReadOp>(group.weights), {}};
    for (const gpt::StateOp slot : group.slots)
      state.slots.push_back(b.make<gpt::ReadOp>(slot));
    const gpt::Expr summed = b.make<gpt::ReadOp>(group.gradients);
    const gpt::Expr g = summed * scale;
    const Optimizer::State next = step(state, g, group.decays);
    const gpt::Expr unclipped = op.getLossScale() ? summed * unscale : summed;
    const gpt::Expr weights = b.where(zero, Less, op.getExposeGradients(), unclipped,
                                      b.where(zero, Less, proceed, next.weights, state.weights));
    SmallVector<std::pair<gpt::StateOp, Value>> writes{{group.weights, weights}};
    for (auto [slot, after, before] : llvm::zip_equal(group.slots, next.slots, state.slots))
      writes.emplace_back(slot, b.where(zero, Less, proceed, after, before));
    // The update runs on the side (host or device) that holds its slots. Gradients on the other
    // side are cleared by a separate kernel, to avoid transferring zeros.
    const bool clearsApart = group.gradients.getHost() != writes.back().first.getHost();
    if (!clearsApart)
      writes.emplace_back(group.gradients, b.filled(gpt::typeOf(g), 0));
    if (group.copies)
      writes.emplace_back(group.copies,
                          weights.convert(group.copies.getTensorType().getElementType()));
    for (auto [written, value] : writes)
      b.create<gpt::WriteOp>(written.getSymName(), value);
    if (clearsApart)
      b.create<gpt::WriteOp>(group.gradients.getSymName(), b.filled(gpt::typeOf(g), 0));
  }
  op.replaceAllUsesWith(Value(norm));
  op.erase();
}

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
    const Optimizer *optimizer = findOptimizer(update.getOptimizer());
    if (!optimizer || optimizer->scalars.size() != update.getScalars().size() ||
        !llvm::equal(optimizer->slots, update.getSlots().getAsValueRange<StringAttr>())) {
      update.emitError("does not have the name, the slots and the scalars of any optimizer");
      return signalPassFailure();
    }
    const SymbolTable symbols(getOperation());
    SmallVector<gpt::StateOp> parameters;
    for (auto name : update.getParameters().getAsRange<FlatSymbolRefAttr>()) {
      auto parameter = parameters.emplace_back(symbols.lookup<gpt::StateOp>(name.getAttr()));
      if (!parameter.getTensorType().getElementType().isF32()) {
        parameter.emitError("a trained parameter must be f32; convert it after reading it");
        return signalPassFailure();
      }
    }
    const Axes spread = normAxesOf(parameters, gpt::meshOf(update));
    expand(update, *optimizer, formGroups(parameters, *optimizer, symbols, decayVectors, spread),
           spread);
  }
};

} // namespace
} // namespace gptc
