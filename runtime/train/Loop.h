// The steps of a run, with the evaluations and the checkpoints between them.
#pragma once

#include "runtime/train/Checkpoints.h"
#include "runtime/train/Metrics.h"
#include "runtime/train/Progress.h"

namespace gptc {

/// Every rank has a `Loop`. Only rank 0 writes metrics, and it checks that each result is finite
/// after recording it.
class Loop {
public:
  /// If `profiles` is set, one step is profiled, and rank 0 writes the profile to `trace`.
  Loop(Executor &executor, const Config &config, Trainer &trainer, Stopper &stopper,
       CheckpointWriter &checkpoints, const std::filesystem::path &run, bool resumed, bool profiles,
       std::optional<Output> trace, std::FILE *console);

  /// Ends with a checkpoint of the last whole step. Returns false if the job was stopped early.
  bool run();

private:
  void runToEnd();
  StepResult profiledStep();
  void report(const StepResult &result);
  void evaluate(Trainer::Split split);
  void save();
  bool isEvaluated(int64_t step) const;

  Executor &executor;
  Trainer &trainer;
  Stopper &stopper;
  CheckpointWriter &checkpoints;
  const int64_t steps, evalEvery, saveEvery;
  const bool saves, profiles;
  const std::optional<Output> trace;
  Progress progress;
  std::optional<Metrics> metrics;
  std::optional<int64_t> savedStep;
};

} // namespace gptc
