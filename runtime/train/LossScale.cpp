// Hands the settings to the device, and notices a run that skips every step.
#include "runtime/train/LossScale.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

namespace gptc {

LossScale::LossScale(Executor &executor, const Config &config)
    : executor(executor), stepScale(executor.state(states::stepLossScale)),
      first(static_cast<float>(config[keys::train::lossScaleInitial])),
      least(static_cast<float>(config[keys::train::lossScaleMin])) {
  executor.write(executor.state(states::scaleMin), least);
  executor.write(executor.state(states::scaleWindow),
                 static_cast<double>(config[keys::train::lossScaleWindow]));
  executor.write(executor.state(states::scaleHysteresis),
                 static_cast<double>(config[keys::train::lossScaleHysteresis]));
}

void LossScale::reset() { executor.write(executor.state(states::lossScale), first); }

static constexpr const char *counters[] = {states::lossScale, states::cleanSteps,
                                           states::overflows};

std::map<std::string, double> LossScale::state() const {
  std::map<std::string, double> values;
  for (const char *name : counters)
    values[name] = executor.read(executor.state(name));
  return values;
}

void LossScale::restore(const std::map<std::string, double> &saved) {
  for (const char *name : counters)
    if (saved.contains(name))
      executor.write(executor.state(name), saved.at(name));
}

void LossScale::noteStep(double scale, bool skipped) {
  constexpr int patience = 10;
  hopelessSteps = skipped && scale <= least ? hopelessSteps + 1 : 0;
  if (hopelessSteps == patience)
    throw RunError(
        strFormat("the gradients overflowed in {} steps in a row at the smallest loss scale, {:g}; "
                  "lower 'train.loss_scale.min' or 'optimizer.lr', or use bf16",
                  patience, least));
}

} // namespace gptc
