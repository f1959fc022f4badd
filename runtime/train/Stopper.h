// Decides when a job stops early and when a timed checkpoint is due. All ranks get the same answer.
#pragma once

#include "runtime/job/Job.h"
#include "support/base/Stopwatch.h"
#include "support/config/Config.h"

namespace gptc {

/// What `Stopper::poll` throws.
struct Stopped {
  int signal; ///< 0 if the time is up.
  int rank;   ///< The rank that got the signal.
};

/// Once a `Stopper` exists, SIGTERM, SIGINT and SIGUSR1 only ask the job to stop.
class Stopper {
public:
  /// Every rank makes one. `train.max_minutes` counts from `start`.
  Stopper(Job &job, const Config &config, const Stopwatch &start);

  /// Every rank calls this before each micro-batch, and it throws on all of them or on none.
  void poll();
  /// As `poll`, for a caller whose next call may be a whole step away.
  void pollNow();

  /// Whether `checkpoint.every_minutes` had passed when the ranks last synchronised in `poll`.
  bool saveIsDue() const { return verdict.saveIsDue; }
  void noteSave();

private:
  struct Verdict {
    bool stop, saveIsDue;
    Stopped cause;
    int interval; ///< The number of polls until the ranks synchronise again.
  };
  void decide();

  Job &job;
  const Stopwatch &start;
  const double maxSeconds, saveSeconds;
  Stopwatch sinceSave, sinceSync;
  Verdict verdict{false, false, {}, 1};
  int polls = 0;
};

} // namespace gptc
