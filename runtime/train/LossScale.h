// The host's side of fp16's loss scale, which the device adapts by itself.
#pragma once

#include "runtime/train/Executor.h"
#include "support/config/Config.h"

namespace gptc {

class LossScale {
public:
  static bool isIn(const Executor &executor) { return executor.findState(states::lossScale); }

  LossScale(Executor &executor, const Config &config);

  /// Must follow `Entry::Init`.
  void reset();
  /// Returns all the state that determines future scales, for a checkpoint.
  std::map<std::string, double> state() const;
  /// Keeps the current value of anything that `saved` lacks, as when the checkpoint was trained in
  /// another precision.
  void restore(const std::map<std::string, double> &saved);
  /// The scale that the last step used.
  double used() const { return executor.read(stepScale); }

  /// Throws `RunError` if the gradients keep overflowing at the smallest scale.
  void noteStep(double scale, bool skipped);

private:
  Executor &executor;
  const StateInfo &stepScale;
  double first, least;
  int hopelessSteps = 0;
};

} // namespace gptc
