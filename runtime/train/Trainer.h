// One optimizer step: feeds the program's inputs and reads its outputs.
#pragma once

#include "runtime/train/Evaluator.h"
#include "runtime/train/GraphMetrics.h"
#include "runtime/train/LossScale.h"
#include "runtime/train/OptimizerScalars.h"
#include "runtime/train/RunBase.h"
#include "runtime/train/Schedule.h"
#include "support/data/Corpus.h"
#include "support/weights/Checkpoint.h"

namespace gptc {

struct StepResult {
  int64_t step;    ///< From 1.
  int64_t targets; ///< Targets counted. If 0, nothing was updated, and the loss and norm are 0.
  int64_t tokens;  ///< Consumed so far.
  double epoch, loss, gradNorm, learningRate;
  double seconds, dataWaitSeconds, communicationWaitSeconds, tokensPerSecond;
  std::optional<double> lossScale;       ///< Only in fp16.
  bool skipped;                          ///< The gradients overflowed, so nothing was updated.
  std::span<const GraphMetric> reported; ///< Valid until the next step.
  double checkpointWaitSeconds;          ///< Since the step before.
};

/// Every rank has a `Trainer`, and makes the same calls on it. Once constructed, it allocates
/// nothing of its own in `step` and `evaluate`.
class Trainer {
public:
  enum class Split { Validation, Test };

  /// Prepares the kernels. `start` or `resume` must follow. The samples from `endSample` on are
  /// replaced by padding.
  Trainer(Executor &executor, const Config &config, const Corpus &corpus, Stopper &stopper,
          int64_t endSample);
  /// `start` and `resume` throw `InputError` for bad weights.
  void start(const StartingWeights &weights);
  void resume(const Checkpoint &checkpoint, const RunBase &base);

  /// Loads `weights` and returns their validation loss. `start` or `resume` must follow.
  double validate(const TensorFiles &weights);

  /// Completes `references` for all the pairs that the run will see.
  /// `prepare` is as for `Evaluator::addReferences`. Throws `Stopped`.
  void addReferences(const Position &from, const std::function<void()> &prepare);
  ReferenceLogProbs references;

  const Position &position() const { return reached; }
  /// Empty unless the precision is fp16.
  std::map<std::string, double> lossScaleState() const;
  int64_t samplesPerEpoch() const { return training.samplesPerEpoch(); }
  /// The number of samples that the whole run trains on, if it goes on from `from`.
  int64_t plannedSamples(const Position &from = {}) const {
    return std::min(from.samples + (totalSteps - from.steps) * globalBatch, endSample);
  }
  bool packsPairs() const { return feeder.pairs() && feeder.pairs()->slots > 1; }
  /// 0 if there is nothing to evaluate.
  int64_t evaluationSamples(Split split = Split::Validation) const;

  /// Writes the first step's unclipped gradients, after which `start` must be called again. Writes
  /// nothing, and returns false, if they are not finite.
  bool saveFirstGradients(const std::optional<Output> &output);

  /// If this throws `Stopped`, the state that a checkpoint holds is unchanged and can be saved, but
  /// no further step may run.
  StepResult step();
  /// Throws `Stopped`.
  Evaluation evaluate(Split split);

private:
  /// Sets what loading weights clears: the teacher and the hyperparameters.
  void restoreConstants();
  /// Writes the inputs of the next update, and returns its learning rate.
  double prepareUpdate();
  int64_t samplesOfStep(int64_t first) const;
  /// Takes the step that starts at sample `first`, and uploads this rank's first micro-batch.
  void prefetch(int64_t first);
  void feed(int64_t round);
  /// Runs the next step's micro-batches and its update.
  Batch accumulate(Stopper *interrupter);
  /// The sequences that the step counts as consumed. Only packed pairs take fewer than its samples.
  int64_t sequencesOf(const Batch &batch) const;
  double takeCommunicationWait();

  Executor &executor;
  const Config config;
  Stopper &stopper;
  const int64_t globalBatch, sequence, totalSteps, endSample;
  const uint64_t seed;
  const bool blends;
  const OptimizerScalars scalars;
  const Schedule schedule;

  // Looked up once: a deep model has thousands of states.
  const StateInfo &random, &targetCount, &stepLoss, &gradNorm;

  SampleStream training;
  Feeder feeder;
  GraphMetrics graphMetrics;
  std::optional<Evaluator> validation, test;
  /// Set while the next step's first micro-batch is already on the device.
  std::optional<Batch> prefetched;
  std::optional<LossScale> lossScale;

  Position reached;
  double dataWaitSeconds = 0;
};

} // namespace gptc
