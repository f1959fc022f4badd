// The load-balancing loss is experts × Σ f P, where f is how often an expert is chosen per token
// and P is its mean probability. Megatron divides that by the choices per token, and adds it for
// each layer. Mixtral takes both means over all layers at once.
#include "Experts.h"

using namespace mlir;

namespace gptc {

using gpt::Expr;

Expr Experts::repeat(Expr x, ModelBuilder::Block block, int64_t mixingLayers,
                     ArrayRef<int64_t> kinds) {
  if (mixingLayers > 0 && config.is(keys::model::routerAuxLossConvention, "mixtral"))
    pooled.assign(2, b.filled(gpt::withColumns(x, count), 0));
  x = model.repeat(x, block, kinds, pooled);
  if (!pooled.empty())
    addBalanceLoss(pooled[0], pooled[1], mixingLayers * mixingLayers);
  return x;
}

Expr Experts::mix(Expr x, const Routing &routing, Mlp mlp) {
  if (count == 0)
    return mlp(x, nullptr);
  const int64_t each = config[keys::model::numExpertsPerTok];
  const Type i32 = b.ops.getI32Type();
  const auto perChoice = [&](int64_t columns) {
    return gpt::typeOf(x).clone({ShapedType::kDynamic, model.sequence, each, columns});
  };
  const Value weight = model.matrix(routing.router + ".weight", count);
  const Value bias = routing.bias ? model.vector(routing.router + ".bias", count, 0) : Value();
  const Expr scores = b.make<gpt::RouterOp>(gpt::withColumns(x, count), x, weight, bias);
  const Choice choice = choose(scores, routing);
  addLosses(scores, b(choice.choices), routing);
  auto sort = b.create<gpt::SortChoicesOp>(perChoice(3).clone(i32),
                                           RankedTensorType::get(count, i32), choice.choices);
  report("expert_load",
         b(sort.getCounts()).convert(b.ops.getF32Type()) * (1.0 / static_cast<double>(each)));
  if (routing.sigmoid && routing.sigmoid->biasUpdateRate > 0)
    b.create<gpt::BalanceBiasOp>(choice.balancingBias, sort.getCounts(),
                                 APFloat(routing.sigmoid->biasUpdateRate));
  const Expr rows = b.make<gpt::DispatchOp>(perChoice(model.width), x, sort.getOrder(), Value());
  return b.make<gpt::CombineOp>(x.getType(), mlp(rows, sort.getCounts()), sort.getOrder(),
                                choice.gates);
}

Experts::Choice Experts::choose(Expr scores, const Routing &routing) {
  RankedTensorType gates = gpt::withColumns(scores, config[keys::model::numExpertsPerTok]);
  const Type choices = gates.clone(b.ops.getI32Type());
  if (!routing.sigmoid) {
    auto top = b.create<gpt::TopKOp>(gates, choices, scores,
                                     routing.softmaxFirst ||
                                         config.is(keys::model::routerSoftmax, "before"));
    return {top.getGates(), top.getChoices()};
  }
  auto bias = model.vector(routing.router + ".e_score_correction_bias", count, 0)
                  .getDefiningOp<gpt::ReadOp>();
  SymbolTable::lookupNearestSymbolFrom<gpt::StateOp>(bias, bias.getStateAttr()).setBuffer(true);
  const Grouped &grouped = *routing.sigmoid;
  auto top = b.create<gpt::SigmoidTopKOp>(
      gates, choices, scores, bias, b.ops.getI64IntegerAttr(grouped.groups),
      b.ops.getI64IntegerAttr(grouped.keptGroups),
      grouped.normalize ? b.ops.getUnitAttr() : nullptr, b.ops.getF64FloatAttr(grouped.scale));
  return {top.getGates(), top.getChoices(), bias};
}

/// Each row's sigmoids, scaled to sum to 1.
static Expr normalizedSigmoids(Expr scores) {
  const Expr sigmoids = scores.apply<gpt::SigmoidOp>();
  return sigmoids / (sigmoids.reduce(gpt::Reduction::Sum) + 1e-20);
}

void Experts::addLosses(Expr scores, Expr choices, const Routing &routing) {
  if (const double weight = config[keys::model::routerZLossCoef]; weight > 0)
    report("router_z_loss", scores.reduce(gpt::Reduction::LogSumExp).apply<gpt::SquareOp>().total(),
           weight);
  const Expr probabilities =
      routing.sigmoid ? normalizedSigmoids(scores) : scores.apply<gpt::SoftmaxOp>();
  const Expr chosen = b.make<gpt::TallyOp>(scores.getType(), choices);
  if (pooled.empty())
    return addBalanceLoss(probabilities, chosen, gpt::shapeOf(choices).back());
  pooled[0] = pooled[0] + probabilities;
  pooled[1] = pooled[1] + chosen;
}

void Experts::addBalanceLoss(Expr probabilities, Expr chosen, int64_t divisor) {
  const Expr sum =
      b.make<gpt::BalanceLossOp>(RankedTensorType::get({}, b.ops.getF32Type()), probabilities,
                                 chosen, config.is(keys::model::routerAuxLossScope, "sequence"));
  report("aux_loss", sum * (1.0 / static_cast<double>(divisor)),
         config[keys::model::outputRouterLogits] ? config[keys::model::routerAuxLossCoef] : 0);
}

void Experts::report(StringRef name, Value sum, double weight) {
  b.create<gpt::MetricOp>(b.ops.getStringAttr(name), sum,
                          weight > 0 ? b.ops.getF64FloatAttr(weight) : nullptr, nullptr);
}

} // namespace gptc
