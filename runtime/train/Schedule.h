// The learning rate over time.
#pragma once

#include "support/Config.h"

namespace gptc {

/// nanoGPT's warm-up, then a cosine, linear or no decay.
class Schedule {
public:
  explicit Schedule(const Config &config);

  /// The rate of the update that follows `updates` earlier ones.
  double rate(int64_t updates) const;

private:
  double peak, floor;
  int64_t warmup, decayEnd;
  bool cosine;
};

} // namespace gptc
