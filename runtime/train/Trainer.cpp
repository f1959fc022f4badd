// The host's side of a step: batches, the target count, the rate and the optimizer's scalars.
#include "runtime/train/Trainer.h"

#include "runtime/train/Checkpoints.h"
#include "runtime/train/StageRunner.h"
#include "runtime/train/TeacherWeights.h"
#include "runtime/train/Weights.h"
#include "support/contract/KernelShapes.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gptc {

static std::optional<uint64_t> shuffleSeed(const Config &config) {
  if (config.is(keys::data::order, "sequential"))
    return std::nullopt;
  return config[keys::train::seed];
}

Trainer::Trainer(Executor &executor, const Config &config, const Corpus &corpus, Stopper &stopper,
                 int64_t endSample)
    : executor(executor), config(config), stopper(stopper),
      globalBatch(config[keys::train::globalBatch]), sequence(executor.manifest().sequence),
      totalSteps(config[keys::train::steps]), endSample(endSample), seed(config[keys::train::seed]),
      blends(corpus.train.isBlend()), scalars(executor, config), schedule(config),
      random(executor.state(states::random)), targetCount(executor.state(states::targetCount)),
      stepLoss(executor.state(states::stepLoss)), gradNorm(executor.state(states::gradNorm)),
      training(corpus.train, sequence, shuffleSeed(config)), feeder(executor, config, &references),
      graphMetrics(executor) {
  if (globalBatch > feeder.stride)
    executor.prepare(Entry::Micro);
  executor.prepare(Entry::Last);
  if (corpus.validation)
    validation.emplace(executor, config, *corpus.validation,
                       config[keys::eval::batches] * globalBatch, &references);
  if (corpus.test)
    test.emplace(executor, config, *corpus.test, INT64_MAX, &references);
  if (LossScale::isIn(executor))
    lossScale.emplace(executor, config);
}

void Trainer::start(const StartingWeights &weights) {
  initializeState(executor, seed, weights.files, weights.options);
  restoreConstants();
}

void Trainer::resume(const Checkpoint &checkpoint, const RunBase &base) {
  restoreState(executor, seed, checkpoint, base);
  restoreConstants();
  if (lossScale)
    lossScale->restore(checkpoint.lossScale);
  reached = checkpoint.position;
}

double Trainer::validate(const TensorFiles &weights) {
  initializeState(executor, seed, weights);
  restoreConstants();
  return validation->run(nullptr).loss;
}

void Trainer::addReferences(const Position &from, const std::function<void()> &prepare) {
  // The pairs are packed as the steps will pack them, so that the first loss is exact.
  const int64_t count =
      blends ? plannedSamples(from)
             : std::min(plannedSamples(from), roundUp(samplesPerEpoch(), globalBatch));
  Evaluator(executor, config, training, count, &references).addReferences(&stopper, prepare);
  for (std::optional<Evaluator> *evaluator : {&validation, &test})
    if (*evaluator)
      (*evaluator)->addReferences(&stopper, prepare);
}

void Trainer::restoreConstants() {
  loadTeacher(executor, config);
  if (lossScale)
    lossScale->reset();
  if (const StateInfo *tokens = executor.findState(states::tokenCount))
    executor.write(*tokens, static_cast<double>(globalBatch * sequence));
  executor.write(executor.state(states::clip), config[keys::optimizer::clip]);
  executor.write(executor.state(states::exposeGradients), 0);
  scalars.writeConstants();
}

double Trainer::prepareUpdate() {
  const double rate = schedule.rate(reached.updates);
  scalars.writeFor(reached.updates + 1, rate);
  return rate;
}

std::map<std::string, double> Trainer::lossScaleState() const {
  return lossScale ? lossScale->state() : std::map<std::string, double>();
}

int64_t Trainer::evaluationSamples(Split split) const {
  const std::optional<Evaluator> &evaluator = split == Split::Test ? test : validation;
  return evaluator ? evaluator->samples() : 0;
}

bool Trainer::saveFirstGradients(const std::optional<Output> &output) {
  // Only the update sees the gradients summed over all ranks, and it clears them. So tell the
  // update to store the gradients in place of the weights.
  executor.write(executor.state(states::exposeGradients), 1);
  prepareUpdate();
  accumulate(nullptr);
  const bool finite = std::isfinite(executor.read(gradNorm));
  if (finite)
    saveStates(executor, trainedTensors(executor.manifest()), output);
  return finite;
}

double Trainer::takeCommunicationWait() {
  Communicator *communicator = executor.device().communicator;
  return communicator ? communicator->takeWaitSeconds() : 0;
}

StepResult Trainer::step() {
  takeCommunicationWait(); // Discard the wait time of any preceding evaluation.
  const Stopwatch stopwatch;
  executor.device().beginRange("step");
  dataWaitSeconds = 0;
  StepResult result{};
  result.learningRate = prepareUpdate();

  const Batch batch = accumulate(&stopper);
  const int64_t tokens = sequencesOf(batch) * sequence;
  result.targets = batch.targets;
  result.step = ++reached.steps;
  result.tokens = reached.tokens += tokens;
  reached.samples += samplesOfStep(reached.samples);
  if (reached.steps < totalSteps)
    prefetch(reached.samples);                    // Overlaps with the step's work on a GPU.
  const double lossSum = executor.read(stepLoss); // Also waits for the device.
  if (batch.divisor > 0) {
    result.loss = lossSum / static_cast<double>(batch.divisor);
    result.gradNorm = executor.read(gradNorm);
    result.skipped = lossScale && !std::isfinite(result.gradNorm);
    reached.updates += !result.skipped;
  }
  result.reported = graphMetrics.read(tokens, batch.divisor);
  if (lossScale) {
    result.lossScale = lossScale->used();
    lossScale->noteStep(*result.lossScale, result.skipped);
  }
  executor.device().endRange();

  result.epoch = static_cast<double>(reached.samples) / static_cast<double>(samplesPerEpoch());
  result.dataWaitSeconds = dataWaitSeconds;
  result.communicationWaitSeconds = takeCommunicationWait();
  result.seconds = stopwatch.seconds();
  result.tokensPerSecond = static_cast<double>(tokens) / result.seconds;
  return result;
}

int64_t Trainer::samplesOfStep(int64_t first) const {
  return std::clamp<int64_t>(endSample - first, 0, globalBatch);
}

int64_t Trainer::sequencesOf(const Batch &batch) const {
  return packsPairs() ? std::max<int64_t>(batch.sequences, 1) : globalBatch;
}

void Trainer::prefetch(int64_t first) {
  const Stopwatch counting;
  prefetched = feeder.take(training, first, samplesOfStep(first));
  dataWaitSeconds += counting.seconds();
  feed(0);
}

void Trainer::feed(int64_t round) {
  const Stopwatch reading;
  feeder.read(round);
  dataWaitSeconds += reading.seconds();
  feeder.upload();
}

Batch Trainer::accumulate(Stopper *interrupter) {
  if (!prefetched)
    prefetch(reached.samples);
  const Batch batch = *std::exchange(prefetched, std::nullopt);
  executor.write(targetCount, static_cast<double>(batch.divisor));

  // A pipeline's schedule is fixed.
  const int64_t microBatches =
      ceilDiv(executor.mesh().pipeline > 1 ? globalBatch : sequencesOf(batch), feeder.stride);
  const auto entryOf = [&](int64_t number) {
    return number + 1 == microBatches ? Entry::Last : Entry::Micro;
  };
  int64_t fed = 0;
  const auto setInputs = [&](int64_t number) {
    const int64_t first = number * feeder.stride;
    if (std::exchange(fed, number) != number)
      feed(number);
    const RandomKey key = randomKey(executor, seed, reached.steps + 1, first + feeder.ownStart);
    executor.upload(random, &key);
  };
  // The stages of a pipeline are at different micro-batches, so they can stop only between steps.
  if (executor.mesh().pipeline > 1) {
    if (interrupter)
      interrupter->pollNow();
    runSchedule(executor, executor.tables().stepSchedule, entryOf, setInputs);
    return batch;
  }
  for (int64_t number = 0; number < microBatches; ++number) {
    if (interrupter)
      interrupter->poll();
    setInputs(number);
    executor.run(entryOf(number));
  }
  return batch;
}

Evaluation Trainer::evaluate(Split split) {
  prefetched.reset();
  return (split == Split::Test ? test : validation)->run(&stopper);
}

} // namespace gptc
