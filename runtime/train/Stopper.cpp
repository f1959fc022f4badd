// Synchronising makes each rank's host wait for the slowest, so rank 0 limits how often it happens.
#include "runtime/train/Stopper.h"

#include "runtime/job/StopSignals.h"

#include <algorithm>
#include <cmath>

namespace gptc {

static double secondsOf(const Config &config, TypedKey<double> key) {
  return config.has(key) && config[key] > 0 ? 60 * config[key] : INFINITY;
}

Stopper::Stopper(Job &job, const Config &config, const Stopwatch &start)
    : job(job), start(start), maxSeconds(secondsOf(config, keys::train::maxMinutes)),
      saveSeconds(secondsOf(config, keys::checkpoint::everyMinutes)) {
  holdStopSignals();
}

void Stopper::poll() {
  if (++polls >= verdict.interval)
    pollNow();
}

void Stopper::pollNow() {
  polls = 0;
  job.collect(heldStopSignal(), [&](int rank, int signal) {
    if (signal && !verdict.cause.signal)
      verdict.cause = {signal, rank};
  });
  if (job.rank() == 0)
    decide();
  job.broadcast(&verdict, sizeof verdict);
  if (verdict.stop)
    throw verdict.cause; // NOLINT(bugprone-std-exception-baseclass): it is no error.
}

void Stopper::decide() {
  verdict.stop = verdict.cause.signal || start.seconds() >= maxSeconds;
  verdict.saveIsDue = sinceSave.seconds() >= saveSeconds;

  constexpr double wantedSeconds = 0.1, longestInterval = 64;
  const double growth = std::min(2.0, wantedSeconds / sinceSync.seconds());
  if (job.size() > 1)
    verdict.interval =
        static_cast<int>(std::clamp(growth * verdict.interval, 1.0, longestInterval));
  sinceSync = {};
}

void Stopper::noteSave() {
  verdict.saveIsDue = false;
  sinceSave = {};
}

} // namespace gptc
