// The host's side of a step: batches, the target count, the rate and Adam's corrections.
#include "runtime/train/Trainer.h"

#include "runtime/train/Stopwatch.h"
#include "runtime/train/Weights.h"
#include "support/Inputs.h"
#include "support/Random.h"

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
      totalSteps(config.integer("train.steps")), seed(config.integer("train.seed")),
      weights(initialWeights(config)), betas(config.numbers("optimizer.betas")), schedule(config),
      tokens(executor.state(states::tokens)), targets(executor.state(states::targets)),
      random(executor.state(states::random)), targetCount(executor.state(states::targetCount)),
      learningRate(executor.state(states::learningRate)),
      correction1(executor.state(states::correction1)),
      correction2(executor.state(states::correction2)), stepLoss(executor.state(states::stepLoss)),
      gradNorm(executor.state(states::gradNorm)), evalLoss(executor.state(states::evalLoss)),
      training(corpus.train, sequence, shuffleSeed(config)),
      batch(microBatch, sequence, ignoredToken(config)) {
  if (globalBatch > microBatch || config.has("debug.gradients"))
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
  executor.write(executor.state(states::beta1Complement), 1 - betas[0]);
  executor.write(executor.state(states::beta2Complement), 1 - betas[1]);
  executor.write(executor.state(states::epsilon), config.number("optimizer.eps"));
  executor.write(executor.state(states::weightDecay), config.number("optimizer.weight_decay"));
  executor.write(executor.state(states::clip), config.number("optimizer.clip"));
}

void Trainer::initialize() {
  initializeState(executor, seed, weights);
  if (lossScale)
    lossScale->reset();
}

void Trainer::saveFirstGradients(const std::filesystem::path &path) {
  accumulate(Entry::Micro);
  saveGradients(executor, path, lossScale ? lossScale->initial() : 1);
  initialize();
}

StepResult Trainer::step() {
  const Stopwatch stopwatch;
  executor.device().beginRange("step");
  dataWaitSeconds = 0;
  StepResult result{};
  result.learningRate = schedule.rate(updates);
  executor.write(learningRate, result.learningRate);
  executor.write(correction1, 1 - std::pow(betas[0], updates + 1));
  executor.write(correction2, 1 - std::pow(betas[1], updates + 1));

  result.targets = accumulate(Entry::Last);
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
  result.seconds = stopwatch.seconds();
  result.tokensPerSecond = static_cast<double>(globalBatch * sequence) / result.seconds;
  return result;
}

void Trainer::prefetch(int64_t step) {
  const Stopwatch reading;
  prefetchedTargets = batch.countTargets(training, step * globalBatch, globalBatch);
  batch.fill(training, step * globalBatch, microBatch);
  dataWaitSeconds += reading.seconds();
  uploadBatch();
}

int64_t Trainer::accumulate(Entry finalEntry) {
  if (!prefetchedTargets)
    prefetch(steps);
  const int64_t count = *std::exchange(prefetchedTargets, std::nullopt);
  executor.write(targetCount, static_cast<double>(count));

  for (int64_t first = 0; first < globalBatch; first += microBatch) {
    if (first > 0) {
      const Stopwatch reading;
      batch.fill(training, steps * globalBatch + first, microBatch);
      dataWaitSeconds += reading.seconds();
      uploadBatch();
    }
    const RandomKey key{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32),
                        static_cast<uint32_t>(steps + 1), static_cast<uint32_t>(first)};
    executor.upload(random, &key);
    executor.run(first + microBatch == globalBatch ? finalEntry : Entry::Micro);
  }
  return count;
}

std::optional<double> Trainer::evaluate() {
  prefetchedTargets.reset();
  double sum = 0;
  int64_t count = 0;
  for (int64_t first = 0; first < validationSamples; first += microBatch) {
    count += batch.fill(*validation, first, std::min(microBatch, validationSamples - first));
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
