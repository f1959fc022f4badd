// The host's side of a step: batches, the target count, the rate and Adam's corrections.
#include "runtime/train/Trainer.h"

#include "runtime/train/Stopwatch.h"
#include "runtime/train/Weights.h"
#include "support/Inputs.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gptc {

static std::optional<uint64_t> shuffleSeed(const Config &config) {
  if (config.is("data.order", "sequential"))
    return std::nullopt;
  return config.integer("train.seed");
}

static std::optional<int32_t> ignoredToken(const Config &config) {
  if (!config.has("data.ignore_token"))
    return std::nullopt;
  return static_cast<int32_t>(config.integer("data.ignore_token"));
}

Trainer::Trainer(Executor &executor, const Config &config, const Corpus &corpus)
    : executor(executor), globalBatch(config.integer("train.global_batch")),
      microBatch(executor.manifest().microBatch), sequence(executor.manifest().sequence),
      totalSteps(config.integer("train.steps")), stride(microBatch * executor.mesh().data),
      ownStart(microBatch * executor.mesh().index(Axis::Data, executor.job().rank())),
      seed(config.integer("train.seed")), weights(initialWeights(config)),
      betas(config.numbers("optimizer.betas")), clip(config.number("optimizer.clip")),
      schedule(config), tokens(executor.state(states::tokens)),
      targets(executor.state(states::targets)), random(executor.state(states::random)),
      targetCount(executor.state(states::targetCount)),
      learningRate(executor.state(states::learningRate)),
      correction1(executor.state(states::correction1)),
      correction2(executor.state(states::correction2)), stepLoss(executor.state(states::stepLoss)),
      gradNorm(executor.state(states::gradNorm)), evalLoss(executor.state(states::evalLoss)),
      training(corpus.train, sequence, shuffleSeed(config)),
      batch(microBatch, sequence, ignoredToken(config)) {
  if (globalBatch > stride)
    executor.prepare(Entry::Micro);
  executor.prepare(Entry::Last);
  if (corpus.validation) {
    executor.prepare(Entry::Eval);
    validation.emplace(*corpus.validation, sequence, std::nullopt);
    validationSamples =
        std::min(config.integer("eval.batches") * globalBatch, validation->samplesPerEpoch());
  }

  if (LossScale::isIn(executor))
    lossScale.emplace(executor, config);
  initialize();
  executor.write(executor.state(states::beta1), betas[0]);
  executor.write(executor.state(states::beta2), betas[1]);
  executor.write(executor.state(states::beta2Complement), 1 - betas[1]);
  executor.write(executor.state(states::epsilon), config.number("optimizer.eps"));
  executor.write(executor.state(states::weightDecay), config.number("optimizer.weight_decay"));
}

void Trainer::initialize() {
  initializeState(executor, seed, weights);
  if (lossScale)
    lossScale->reset();
  executor.write(executor.state(states::beta1Complement), 1 - betas[0]);
  executor.write(executor.state(states::clip), clip);
}

bool Trainer::saveFirstGradients(const std::filesystem::path &path) {
  // Only the update sees the gradients summed over all ranks, and it clears them. So it is made to
  // copy them: the first moments start at zero, and take all of the gradient.
  executor.write(executor.state(states::beta1Complement), 1);
  executor.write(executor.state(states::clip), 0);
  executor.write(learningRate, 0);
  executor.write(correction1, 1);
  executor.write(correction2, 1);
  accumulate();
  const bool finite = std::isfinite(executor.read(gradNorm));
  if (finite)
    saveFirstMoments(executor, path);
  initialize();
  return finite;
}

double Trainer::takeCommunicationWait() {
  Communicator *communicator = executor.device().communicator;
  return communicator ? communicator->takeWaitSeconds() : 0;
}

StepResult Trainer::step() {
  takeCommunicationWait(); // That of an evaluation is not the step's.
  const Stopwatch stopwatch;
  executor.device().beginRange("step");
  dataWaitSeconds = 0;
  StepResult result{};
  result.learningRate = schedule.rate(updates);
  executor.write(learningRate, result.learningRate);
  executor.write(correction1, 1 - std::pow(betas[0], updates + 1));
  executor.write(correction2, 1 - std::pow(betas[1], updates + 1));

  result.targets = accumulate();
  if (steps + 1 < totalSteps)
    prefetch(steps + 1);                          // While a GPU is still busy.
  const double lossSum = executor.read(stepLoss); // Also waits for the device.
  if (result.targets > 0) {
    result.loss = lossSum / static_cast<double>(result.targets);
    result.gradNorm = executor.read(gradNorm);
    result.skipped = lossScale && !std::isfinite(result.gradNorm);
    updates += !result.skipped;
  }
  if (lossScale) {
    result.lossScale = lossScale->used();
    lossScale->noteStep(*result.lossScale, result.skipped);
  }
  executor.device().endRange();

  result.step = ++steps;
  result.tokens = steps * globalBatch * sequence;
  result.epoch = static_cast<double>(steps * globalBatch) / static_cast<double>(samplesPerEpoch());
  result.dataWaitSeconds = dataWaitSeconds;
  result.communicationWaitSeconds = takeCommunicationWait();
  result.seconds = stopwatch.seconds();
  result.tokensPerSecond = static_cast<double>(globalBatch * sequence) / result.seconds;
  return result;
}

void Trainer::prefetch(int64_t step) {
  const Stopwatch reading;
  prefetchedTargets = batch.countTargets(training, step * globalBatch, globalBatch);
  batch.fill(training, step * globalBatch + ownStart, microBatch);
  dataWaitSeconds += reading.seconds();
  uploadBatch();
}

int64_t Trainer::accumulate() {
  if (!prefetchedTargets)
    prefetch(steps);
  const int64_t count = *std::exchange(prefetchedTargets, std::nullopt);
  executor.write(targetCount, static_cast<double>(count));

  for (int64_t first = 0; first < globalBatch; first += stride) {
    if (first > 0) {
      const Stopwatch reading;
      batch.fill(training, steps * globalBatch + first + ownStart, microBatch);
      dataWaitSeconds += reading.seconds();
      uploadBatch();
    }
    const RandomKey key = randomKey(executor, seed, steps + 1, first + ownStart);
    executor.upload(random, &key);
    executor.run(first + stride == globalBatch ? Entry::Last : Entry::Micro);
  }
  return count;
}

std::optional<double> Trainer::evaluate() {
  prefetchedTargets.reset();
  double sum = 0;
  const int64_t count = batch.countTargets(*validation, 0, validationSamples);
  for (int64_t first = ownStart; first - ownStart < validationSamples; first += stride) {
    batch.fill(*validation, first, std::clamp<int64_t>(validationSamples - first, 0, microBatch));
    uploadBatch();
    executor.run(Entry::Eval);
    sum += executor.read(evalLoss);
  }
  if (count == 0)
    return std::nullopt;
  return sum / static_cast<double>(count);
}

void Trainer::uploadBatch() {
  executor.upload(tokens, batch.tokens().data());
  executor.upload(targets, batch.targets().data());
}

} // namespace gptc
