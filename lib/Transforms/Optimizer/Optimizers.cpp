#include "gptc/Transforms/Optimizers.h"

namespace gptc {

/// m = beta1 m + (1 - beta1) g
/// v = beta2 v + (1 - beta2) g²
/// w = w (1 - rate decay) - rate (m / correction1) / (sqrt(v / correction2) + epsilon)
static Optimizer::Step prepareAdamW(gpt::ExprBuilder &b, gpt::Expr rate,
                                    const Optimizer::Scalars &scalars) {
  const auto scalar = [&b, scalars](llvm::StringRef name) { return b(scalars.at(name)); };
  const gpt::Expr shrink = 1.0 - rate * scalar("weight_decay");
  const gpt::Expr stepSize = rate / scalar("correction1");
  const gpt::Expr rootCorrection = 1.0 / scalar("correction2").apply<gpt::SqrtOp>();
  return [=](const Optimizer::State &state, gpt::Expr g, bool decays) -> Optimizer::State {
    const gpt::Expr w = state.weights;
    const gpt::Expr m = state.slots[0] * scalar("beta1") + g * scalar("beta1_complement");
    const gpt::Expr v = state.slots[1] * scalar("beta2") + g * g * scalar("beta2_complement");
    const gpt::Expr deviation = v.apply<gpt::SqrtOp>() * rootCorrection + scalar("epsilon");
    return {(decays ? w * shrink : w) - m / deviation * stepSize, {m, v}};
  };
}

const Optimizer *findOptimizer(llvm::StringRef name) {
  static const Optimizer optimizers[] = {
      {"adamw",
       {"first_moments", "second_moments"},
       {"beta1", "beta1_complement", "correction1", "beta2", "beta2_complement", "correction2",
        "epsilon", "weight_decay"},
       prepareAdamW},
  };
  const Optimizer *found = std::ranges::find(optimizers, name, &Optimizer::name);
  return found == std::end(optimizers) ? nullptr : found;
}

} // namespace gptc
