#include "runtime/train/OptimizerScalars.h"

#include <cmath>
#include <map>

namespace gptc {

static void fillAdamW(const Config &config, OptimizerScalars &scalars) {
  const Numbers betas = config[keys::optimizer::betas];
  const double decay = config[keys::optimizer::weightDecay];
  scalars.description =
      strFormat("AdamW, betas {:g} and {:g}, weight decay {:g}", betas[0], betas[1], decay);
  // The complements are taken here, in double precision, so that they are rounded only once.
  scalars.constant = {{"beta1", betas[0]},
                      {"beta2", betas[1]},
                      {"beta1_complement", 1 - betas[0]},
                      {"beta2_complement", 1 - betas[1]},
                      {"epsilon", config[keys::optimizer::eps]},
                      {"weight_decay", decay}};
  const auto correction = [](double beta) {
    return [beta](int64_t update) { return 1 - std::pow(beta, update); };
  };
  scalars.perUpdate = {{"correction1", correction(betas[0])},
                       {"correction2", correction(betas[1])}};
}

OptimizerScalars::OptimizerScalars(const Config &config) {
  const std::map<std::string, void (*)(const Config &, OptimizerScalars &)> optimizers{
      {"adamw", fillAdamW}};
  optimizers.at(config[keys::optimizer::kind])(config, *this);
}

} // namespace gptc
