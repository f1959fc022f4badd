// The steps of a run, with the evaluations and the checkpoints between them.
#pragma once

#include "runtime/train/CheckpointWriter.h"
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
  void report(StepResult result);
  /// Returns the loss if these weights are the best so far, and are to be saved.
  std::optional<double> evaluate(Trainer::Split split);
  enum class Saving { NoCheckpoint, Checkpoint, LastCheckpoint };
  void save(Saving saving, std::optional<double> bestLoss = {});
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
  double lastStepSeconds = 0;
};

} // namespace gptc
