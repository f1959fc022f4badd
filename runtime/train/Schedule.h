// The learning rate over time.
#pragma once

#include "support/config/Config.h"

namespace gptc {

/// A delay, a warm-up, a plateau and a decay, each of which may be empty.
/// docs/reference/configuration.md has the formulas.
class Schedule {
public:
  explicit Schedule(const Config &config);

  /// The rate of the update that follows `updates` earlier ones.
  double rate(int64_t updates) const;
  /// For the banner.
  std::string describe() const;

private:
  double risen(double step) const;
  double decayed(double step) const;

  std::string rise, decay;
  double first, peak, floor, goal;
  double delay, warmup, decayStart, decayEnd;
};

} // namespace gptc
