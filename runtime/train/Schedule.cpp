#include "runtime/train/Schedule.h"

#include "support/base/Format.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace gptc {

static double numberOr(const Config &config, TypedKey<double> key, double fallback) {
  return config.has(key) ? config[key] : fallback;
}

Schedule::Schedule(const Config &config)
    : rise(config[keys::optimizer::warmupShape]), decay(config[keys::optimizer::schedule]),
      first(config[keys::optimizer::warmupFrom]), peak(config[keys::optimizer::lr]),
      floor(config[keys::optimizer::minLr]),
      goal(numberOr(config, keys::optimizer::decayToward, floor)),
      delay(static_cast<double>(config[keys::optimizer::delaySteps])),
      warmup(config[keys::optimizer::warmupSteps]),
      decayStart(numberOr(config, keys::optimizer::decayStart, warmup)),
      decayEnd(config[keys::optimizer::decaySteps]) {}

double Schedule::risen(double step) const {
  const double height = peak - first;
  if (rise == "log")
    return first + height * std::log(step + 1) / std::log(std::max(warmup, 2.0));
  if (rise == "linear")
    return first + height * step / warmup;
  return first + height * (step + 1) / (rise == "nanogpt" ? warmup + 1 : std::ceil(warmup));
}

double Schedule::decayed(double step) const {
  if (decay == "inverse_sqrt") {
    const double start = decayStart > 0 ? decayStart : 1;
    return peak * std::sqrt(start / std::max(step, start));
  }
  const double done = step >= decayEnd ? 1 : (step - decayStart) / (decayEnd - decayStart);
  const double left = decay == "cosine"   ? (1 + std::cos(std::numbers::pi * done)) / 2
                      : decay == "linear" ? 1 - done
                      : decay == "sqrt"   ? 1 - std::sqrt(done)
                                          : std::exp2(1 - done) - 1;
  return goal + (peak - goal) * left;
}

double Schedule::rate(int64_t updates) const {
  const double step = static_cast<double>(updates) - delay;
  if (step < 0)
    return first;
  if (step < warmup)
    return risen(step);
  if (decay == "constant")
    return peak;
  if (step > decayEnd)
    return floor;
  return step < decayStart ? peak : std::max(floor, decayed(step));
}

std::string Schedule::describe() const {
  const auto stepOf = [&](double step) { return formatCount(std::llround(step + delay)); };
  std::string text = strFormat("{:g} after {}{}, then {}", peak,
                               formatCount(std::llround(warmup + delay), "warm-up step"),
                               rise == "log" ? " (logarithmic)" : "", decay);
  if (decay == "constant")
    return text;
  if (decayStart >= warmup + 1)
    text += " from step " + stepOf(decayStart);
  return strFormat("{} to {:g} at step {}", text, floor, stepOf(decayEnd));
}

} // namespace gptc
