// The learning rate over time.
#include "runtime/train/Schedule.h"

#include <cmath>
#include <numbers>

namespace gptc {

Schedule::Schedule(const Config &config)
    : peak(config.number("optimizer.lr")),
      floor(config.is("optimizer.schedule", "constant") ? peak : config.number("optimizer.min_lr")),
      warmup(config.integer("optimizer.warmup_steps")),
      decayEnd(config.integer("optimizer.decay_steps")),
      cosine(config.is("optimizer.schedule", "cosine")) {}

double Schedule::rate(int64_t updates) const {
  if (updates < warmup)
    return peak * static_cast<double>(updates + 1) / static_cast<double>(warmup + 1);
  if (updates >= decayEnd)
    return floor;
  const double done =
      static_cast<double>(updates - warmup) / static_cast<double>(decayEnd - warmup);
  const double left = cosine ? (1 + std::cos(std::numbers::pi * done)) / 2 : 1 - done;
  return floor + (peak - floor) * left;
}

} // namespace gptc
