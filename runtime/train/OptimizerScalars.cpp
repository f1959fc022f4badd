#include "runtime/train/OptimizerScalars.h"

#include "support/base/Error.h"
#include "support/contract/OptimizerInputs.h"

#include <cmath>

namespace gptc {

OptimizerScalars::OptimizerScalars(Executor &executor, const Config &config) : executor(executor) {
  using namespace optimizerInputs;
  const auto bind = [&](auto &list, const std::string &name, const auto &value) {
    if (const StateInfo *state = executor.findState(states::optimizerPrefix + name))
      list.emplace_back(state, value);
  };
  // The complements are taken here, in double precision, so that they are rounded only once.
  const Numbers betas = config[keys::optimizer::betas];
  for (const int number : {1, 2}) {
    const double beta = betas[number - 1];
    bind(constants, strFormat("beta{}", number), beta);
    bind(constants, strFormat("beta{}_complement", number), 1 - beta);
    bind(changing, strFormat("correction{}", number),
         [beta](int64_t update, double) { return 1 - std::pow(beta, update); });
  }
  const double decay = config[keys::optimizer::weightDecay], peak = config[keys::optimizer::lr];
  bind(constants, momentum, config[keys::optimizer::momentum]);
  bind(constants, momentumComplement, 1 - config[keys::optimizer::momentum]);
  bind(constants, "epsilon", config[keys::optimizer::eps]);
  bind(constants, weightDecay, decay);
  bind(changing, "step", [](int64_t update, double) { return static_cast<double>(update); });
  bind(changing, lr, [](int64_t, double rate) { return rate; });

  for (int64_t number = 0; const ParameterGroup &group : config[keys::optimizer::groups]) {
    if (group.lr && peak == 0)
      throw InputError(strFormat("a group's rate follows the schedule of '{}', which is 0; to keep "
                                 "the other parameters as they are, use '{}'",
                                 keys::optimizer::lr, keys::train::freeze));
    bind(changing, ofGroup(number, lr),
         [share = group.lr ? *group.lr / peak : 1](int64_t, double rate) { return rate * share; });
    bind(constants, ofGroup(number, weightDecay), group.weightDecay.value_or(decay));
    bind(constants, ofGroup(number, vectorDecay), group.weightDecay.value_or(0));
    ++number;
  }
}

void OptimizerScalars::writeConstants() const {
  for (const auto &[state, value] : constants)
    executor.write(*state, value);
}

void OptimizerScalars::writeFor(int64_t update, double rate) const {
  for (const auto &[state, formula] : changing)
    executor.write(*state, formula(update, rate));
}

std::vector<std::string> OptimizerScalars::describe(const Config &config) {
  const Numbers betas = config[keys::optimizer::betas];
  const double clip = config[keys::optimizer::clip];
  std::vector lines{
      strFormat("{}{}, betas {:g} and {:g}, weight decay {:g}{}, {}",
                config.is(keys::optimizer::kind, "muon")
                    ? strFormat("Muon with momentum {:g}, and ", config[keys::optimizer::momentum])
                    : "",
                config.has(keys::optimizer::graph) ? config[keys::optimizer::graph] : "AdamW",
                betas[0], betas[1], config[keys::optimizer::weightDecay],
                config[keys::optimizer::decayVectors] ? " on every tensor" : "",
                clip > 0 ? strFormat("clip {:g}", clip) : "no clipping")};
  for (const ParameterGroup &group : config[keys::optimizer::groups])
    lines.push_back(strFormat(
        "for {}:{}{}", join(group.globs, ", "), group.lr ? strFormat(" rate {:g}", *group.lr) : "",
        group.weightDecay ? strFormat(" weight decay {:g}", *group.weightDecay) : ""));
  return lines;
}

} // namespace gptc
