// Expands clipping and AdamW over flat state.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"
#include "support/base/Format.h"
#include "support/contract/KernelShapes.h"

#include <map>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_EXPANDOPTIMIZER
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Long enough to amortise a row's reduction, and short enough to waste little on padding.
constexpr int64_t flatColumns = 1024;

/// Parameters that are updated alike. Padding has a zero gradient, so it stays zero.
struct Group {
  bool decays;
  int holders; ///< How many of the ranks that sum the norm have these same elements.
  gpt::StateOp weights, gradients, firstMoments, secondMoments;
  gpt::StateOp copies; ///< Null in fp32.
};

/// Lays the parameters' states of one kind side by side. Returns null if they have none.
gpt::StateOp flatten(ArrayRef<gpt::StateOp> parameters, gpt::Kind kind, StringRef group,
                     const SymbolTable &symbols) {
  const std::string name = ("flat." + group + "." + gpt::stringifyKind(kind)).str();
  int64_t size = 0;
  Type element;
  bool host = false;
  for (gpt::StateOp parameter : parameters) {
    if (auto member = kind == gpt::Kind::Parameter
                          ? parameter
                          : symbols.lookup<gpt::StateOp>(parameter.getCompanionName(kind))) {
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
  return flat;
}

/// The ranks that hold different parts of the parameters, as a mesh of their own.
Mesh spreadOf(ArrayRef<gpt::StateOp> parameters) {
  Mesh spread;
  for (gpt::StateOp parameter : parameters) {
    if (parameter.getShardOf())
      spread.data = gpt::meshOf(parameter).data;
    if (parameter.getSplit())
      spread.tensor = gpt::meshOf(parameter).tensor;
  }
  return spread;
}

SmallVector<Group> formGroups(ArrayRef<gpt::StateOp> parameters, const SymbolTable &symbols,
                              bool decayVectors) {
  using enum gpt::Kind;
  const int spread = spreadOf(parameters).devices();
  SmallVector<Group> groups;
  std::map<std::tuple<bool, int, bool>, SmallVector<gpt::StateOp>> alike;
  for (gpt::StateOp parameter : parameters) {
    const bool decays = decayVectors || parameter.getTensorType().getRank() >= 2;
    const int holders = spread / spreadOf(parameter).devices();
    const auto own = [&](gpt::Kind kind) {
      return symbols.lookup<gpt::StateOp>(parameter.getCompanionName(kind));
    };
    const bool offloaded =
        parameter.getHost() || own(FirstMoment).getHost() || (own(Copy) && own(Copy).getHost());
    if (parameter.getByRank() || (own(Copy) && own(Copy).getByRank()))
      groups.push_back({decays, holders, parameter, own(Gradient), own(FirstMoment),
                        own(SecondMoment), own(Copy)});
    else
      alike[{!decays, holders, offloaded}].push_back(parameter);
  }
  for (const auto &[key, members] : alike) {
    const auto [undecayed, holders, offloaded] = key;
    const std::string name =
        concat(undecayed ? "undecayed" : "decayed", holders > 1 ? concat(".x", holders) : "",
               offloaded ? ".offloaded" : "");
    const auto flat = [&](gpt::Kind kind) { return flatten(members, kind, name, symbols); };
    Group &group = groups.emplace_back(Group{!undecayed, holders, flat(Parameter), flat(Gradient),
                                             flat(FirstMoment), flat(SecondMoment), flat(Copy)});
    if (group.copies)
      group.copies.setParameter(group.weights.getSymName());
  }
  return groups;
}

/// Every rank gets the same bits, so all of them clip alike and skip the same steps.
gpt::Expr globalNorm(gpt::ExprBuilder &b, ModuleOp module, ArrayRef<Group> groups, Mesh spread) {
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
  if (spread.devices() > 1) {
    using enum gpt::MeshAxis;
    const gpt::MeshAxis axis = spread.data == 1 ? Tensor : spread.tensor == 1 ? Data : All;
    total = b.collective(gpt::CollectiveKind::AllReduce, axis, total, {});
  }
  return total.apply<gpt::SqrtOp>();
}

void expand(gpt::AdamWOp op, ArrayRef<Group> groups, Mesh spread) {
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
  const gpt::Expr shrink = 1.0 - b(op.getRate()) * b(op.getDecay());
  const gpt::Expr stepSize = b(op.getRate()) / b(op.getCorrection1());
  const gpt::Expr rootCorrection = 1.0 / b(op.getCorrection2()).apply<gpt::SqrtOp>();

  builder.setOrigin(gpt::Phase::Update, "adamw");
  for (Group group : groups) {
    const gpt::Expr w = b.make<gpt::ReadOp>(group.weights);
    const gpt::Expr m = b.make<gpt::ReadOp>(group.firstMoments);
    const gpt::Expr v = b.make<gpt::ReadOp>(group.secondMoments);
    const gpt::Expr g = b.make<gpt::ReadOp>(group.gradients) * scale;
    const gpt::Expr nextM = m * b(op.getBeta1()) + g * b(op.getBeta1Complement());
    const gpt::Expr nextV = v * b(op.getBeta2()) + g * g * b(op.getBeta2Complement());
    const gpt::Expr deviation = nextV.apply<gpt::SqrtOp>() * rootCorrection + b(op.getEpsilon());
    const gpt::Expr nextW = (group.decays ? w * shrink : w) - nextM / deviation * stepSize;
    const gpt::Expr weights = b.where(zero, Less, proceed, nextW, w);
    SmallVector<std::pair<gpt::StateOp, Value>> writes{
        {group.weights, weights},
        {group.firstMoments, b.where(zero, Less, proceed, nextM, m)},
        {group.secondMoments, b.where(zero, Less, proceed, nextV, v)}};
    // Zeros are not worth sending across the link.
    const bool clearsApart = group.gradients.getHost() != group.firstMoments.getHost();
    if (!clearsApart)
      writes.emplace_back(group.gradients, b.filled(gpt::typeOf(g), 0));
    if (group.copies)
      writes.emplace_back(group.copies,
                          weights.convert(group.copies.getTensorType().getElementType()));
    for (auto [state, value] : writes)
      b.create<gpt::WriteOp>(state.getSymName(), value);
    if (clearsApart)
      b.create<gpt::WriteOp>(group.gradients.getSymName(), b.filled(gpt::typeOf(g), 0));
  }
  op.replaceAllUsesWith(Value(norm));
  op.erase();
}

struct ExpandOptimizer : impl::ExpandOptimizerBase<ExpandOptimizer> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<gpt::AdamWOp> updates;
    getOperation().walk([&](gpt::AdamWOp op) { updates.push_back(op); });
    if (updates.empty())
      return;
    if (updates.size() > 1) {
      updates[1].emitError("a module can have only one update");
      return signalPassFailure();
    }
    const SymbolTable symbols(getOperation());
    SmallVector<gpt::StateOp> parameters;
    for (auto name : updates.front().getParameters().getAsRange<FlatSymbolRefAttr>()) {
      auto parameter = parameters.emplace_back(symbols.lookup<gpt::StateOp>(name.getAttr()));
      if (!parameter.getTensorType().getElementType().isF32()) {
        parameter.emitError("a trained parameter must be f32; convert it after reading it");
        return signalPassFailure();
      }
    }
    expand(updates.front(), formGroups(parameters, symbols, decayVectors), spreadOf(parameters));
  }
};

} // namespace
} // namespace gptc
