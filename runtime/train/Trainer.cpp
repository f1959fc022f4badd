// The host's side of a step: batches, the target count, the rate and Adam's corrections.
#include "runtime/train/Trainer.h"

#include "runtime/train/Stopwatch.h"
#include "runtime/train/Weights.h"
#include "support/Inputs.h"
#include "support/Random.h"

#include <algorithm>
#include <cmath>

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
      seed(config.integer("train.seed")), weights(initialWeights(config)),
      betas(config.numbers("optimizer.betas")), schedule(config),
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

  initializeState(executor, seed, weights);
  upload(executor.state(states::beta1), betas[0]);
  upload(executor.state(states::beta2), betas[1]);
  upload(executor.state(states::beta1Complement), 1 - betas[0]);
  upload(executor.state(states::beta2Complement), 1 - betas[1]);
  upload(executor.state(states::epsilon), config.number("optimizer.eps"));
  upload(executor.state(states::weightDecay), config.number("optimizer.weight_decay"));
  upload(executor.state(states::clip), config.number("optimizer.clip"));
}

void Trainer::saveFirstGradients(const std::filesystem::path &path) {
  accumulate(Entry::Micro);
  saveGradients(executor, path);
  initializeState(executor, seed, weights);
}

StepResult Trainer::step() {
  const Stopwatch stopwatch;
  StepResult result{};
  result.learningRate = schedule.rate(updates);
  upload(learningRate, result.learningRate);
  upload(correction1, 1 - std::pow(betas[0], updates + 1));
  upload(correction2, 1 - std::pow(betas[1], updates + 1));

  result.targets = accumulate(Entry::Last);
  const double lossSum = download(stepLoss); // Also waits for the device.
  if (result.targets > 0) {
    result.loss = lossSum / static_cast<double>(result.targets);
    result.gradNorm = download(gradNorm);
    ++updates;
  }

  result.step = ++steps;
  result.tokens = steps * globalBatch * sequence;
  result.epoch = static_cast<double>(steps * globalBatch) / static_cast<double>(samplesPerEpoch());
  result.dataWaitSeconds = dataWaitSeconds;
  result.seconds = stopwatch.seconds();
  result.tokensPerSecond = static_cast<double>(globalBatch * sequence) / result.seconds;
  return result;
}

int64_t Trainer::accumulate(Entry finalEntry) {
  const int64_t firstOfStep = steps * globalBatch;
  const Stopwatch counting;
  const int64_t count = batch.countTargets(training, firstOfStep, globalBatch);
  dataWaitSeconds = counting.seconds();
  upload(targetCount, static_cast<double>(count));

  for (int64_t first = 0; first < globalBatch; first += microBatch) {
    const Stopwatch reading;
    batch.fill(training, firstOfStep + first, microBatch);
    dataWaitSeconds += reading.seconds();
    uploadBatch();
    const RandomKey key{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32),
                        static_cast<uint32_t>(steps + 1), static_cast<uint32_t>(first)};
    executor.upload(random, &key);
    executor.run(first + microBatch == globalBatch ? finalEntry : Entry::Micro);
  }
  return count;
}

std::optional<double> Trainer::evaluate() {
  double sum = 0;
  int64_t count = 0;
  for (int64_t first = 0; first < validationSamples; first += microBatch) {
    count += batch.fill(*validation, first, std::min(microBatch, validationSamples - first));
    uploadBatch();
    executor.run(Entry::Eval);
    sum += download(evalLoss);
  }
  if (count == 0)
    return std::nullopt;
  return sum / static_cast<double>(count);
}

void Trainer::uploadBatch() {
  executor.upload(tokens, batch.tokens().data());
  executor.upload(targets, batch.targets().data());
}

void Trainer::upload(const StateInfo &scalar, double value) {
  const auto rounded = static_cast<float>(value);
  executor.upload(scalar, &rounded);
}

double Trainer::download(const StateInfo &scalar) {
  float value = 0;
  executor.download(scalar, &value);
  return value;
}

} // namespace gptc
