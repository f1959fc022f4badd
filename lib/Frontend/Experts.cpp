// The load-balancing loss is experts × Σ f P, where f is how often an expert is chosen per token
// and P is its mean probability. Megatron divides that by the choices per token, and adds it for
// each layer. Mixtral takes both means over all layers at once.
#include "Experts.h"

using namespace mlir;

namespace gptc {

using gpt::Expr;

Expr Experts::repeat(Expr x, function_ref<Expr(Expr)> block) {
  if (config.is(keys::model::routerAuxLossConvention, "mixtral"))
    pooled.assign(2, b.filled(gpt::withColumns(x, count), 0));
  x = model.repeat(x, block, pooled);
  if (!pooled.empty())
    addBalanceLoss(pooled[0], pooled[1], model.layers * model.layers);
  return x;
}

Expr Experts::mix(Expr x, const std::string &router, Mlp mlp) {
  if (count == 0)
    return mlp(x, nullptr);
  const int64_t each = config[keys::model::numExpertsPerTok];
  const Type i32 = b.ops.getI32Type();
  const auto perChoice = [&](int64_t columns) {
    return gpt::typeOf(x).clone({ShapedType::kDynamic, model.sequence, each, columns});
  };
  const Expr scores =
      b.make<gpt::RouterOp>(gpt::withColumns(x, count), x, model.matrix(router + ".weight", count));
  RankedTensorType gates = gpt::withColumns(x, each);
  auto top = b.create<gpt::TopKOp>(gates, gates.clone(i32), scores,
                                   config.is(keys::model::routerSoftmax, "before"));
  addLosses(scores, b(top.getChoices()));
  auto sort = b.create<gpt::SortChoicesOp>(perChoice(3).clone(i32),
                                           RankedTensorType::get(count, i32), top.getChoices());
  report("expert_load",
         b(sort.getCounts()).convert(b.ops.getF32Type()) * (1.0 / static_cast<double>(each)));
  const Expr rows = b.make<gpt::DispatchOp>(perChoice(model.width), x, sort.getOrder(), Value());
  return b.make<gpt::CombineOp>(x.getType(), mlp(rows, sort.getCounts()), sort.getOrder(),
                                top.getGates());
}

void Experts::addLosses(Expr scores, Expr choices) {
  if (const double weight = config[keys::model::routerZLossCoef]; weight > 0)
    report("router_z_loss", scores.reduce(gpt::Reduction::LogSumExp).apply<gpt::SquareOp>().total(),
           weight);
  const Expr probabilities = scores.apply<gpt::SoftmaxOp>();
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
