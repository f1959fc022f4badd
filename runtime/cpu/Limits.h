// Measures the machine's peak rates. A CPU reports neither its FMA units nor its clock under load.
#pragma once

#include "support/base/Stopwatch.h"
#include "support/contract/Floor.h"

namespace gptc::cpu {

class Threads;

/// Runs independent multiply-adds for about 6 · `effort` cycles, and returns the FLOP count.
using PeakLoop = int64_t (*)(int64_t effort);

/// Takes about a third of a second for each rate, and temporarily allocates 256 MiB.
Limits measureLimits(Threads &threads, PeakLoop fp32, PeakLoop bf16);

/// Learns the peak FLOP rate during a run, so that it does not delay the start.
class PeakWatch {
public:
  explicit PeakWatch(PeakLoop loop) : loop(loop) {}

  /// Returns the best rate so far. At most twice a second, it first measures for a millisecond.
  double sample(Threads &threads);

private:
  PeakLoop loop;
  double best = 0;
  Stopwatch sinceLast;
};

} // namespace gptc::cpu
