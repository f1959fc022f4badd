// One optimizer step, and one evaluation: feeds the program's inputs and reads its outputs.
#pragma once

#include "runtime/train/Batches.h"
#include "runtime/train/Executor.h"
#include "runtime/train/LossScale.h"
#include "runtime/train/Schedule.h"
#include "support/data/Corpus.h"

namespace gptc {

struct StepResult {
  int64_t step;    ///< From 1.
  int64_t targets; ///< Counted ones. If none, nothing was updated, and the loss and norm are 0.
  int64_t tokens;  ///< Consumed so far.
  double epoch, loss, gradNorm, learningRate;
  double seconds, dataWaitSeconds, communicationWaitSeconds, tokensPerSecond;
  std::optional<double> lossScale; ///< Only in fp16.
  bool skipped;                    ///< The gradients overflowed, so nothing was updated.
};

/// Every rank has one, and calls it alike. Once constructed, it allocates nothing in `step` and
/// `evaluate`.
class Trainer {
public:
  /// Prepares the kernels and sets the initial state. Throws `InputError` for bad weights.
  Trainer(Executor &executor, const Config &config, const Corpus &corpus);

  int64_t samplesPerEpoch() const { return training.samplesPerEpoch(); }
  /// 0 if there is nothing to evaluate.
  int64_t evaluationSamples() const { return validationSamples; }

  /// Writes the first step's unclipped gradients, and returns to the initial state. Writes nothing,
  /// and returns false, if they are not finite.
  bool saveFirstGradients(const std::filesystem::path &path);

  StepResult step();

  /// The mean loss over the leading validation samples; none if no target is counted.
  std::optional<double> evaluate();

private:
  void initialize();
  /// Counts the targets of a step, numbered from 0, and uploads its first micro-batch.
  void prefetch(int64_t step);
  /// Runs the next step's micro-batches and its update. Returns the number of counted targets.
  int64_t accumulate();
  double takeCommunicationWait();
  void uploadBatch();

  Executor &executor;
  const int64_t globalBatch, microBatch, sequence, totalSteps;
  /// The data ranks take `stride` sequences at a time, of which this one's start at `ownStart`.
  const int64_t stride, ownStart;
  const uint64_t seed;
  const std::optional<std::filesystem::path> weights;
  const std::vector<double> betas;
  const double clip;
  const Schedule schedule;

  // Looked up once: a deep model has thousands of states.
  const StateInfo &tokens, &targets, &random, &targetCount, &learningRate, &correction1,
      &correction2, &stepLoss, &gradNorm, &evalLoss;

  SampleStream training;
  std::optional<SampleStream> validation;
  int64_t validationSamples = 0;
  MicroBatch batch;
  std::optional<int64_t> prefetchedTargets; ///< Set while the device holds the next step's start.
  std::optional<LossScale> lossScale;

  int64_t steps = 0;
  int64_t updates = 0; ///< Steps that changed the weights. The schedule and Adam count these.
  double dataWaitSeconds = 0;
};

} // namespace gptc
