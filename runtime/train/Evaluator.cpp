#include "runtime/train/Evaluator.h"

#include "runtime/train/StageRunner.h"

#include <algorithm>
#include <cmath>

namespace gptc {

Evaluator::Evaluator(Executor &executor, const Config &config, SampleStream stream, int64_t count,
                     ReferenceLogProbs *references)
    : executor(executor), lossSum(executor.state(states::evalLoss)), stream(std::move(stream)),
      count(count), references(references), feeder(executor, config, references) {
  executor.prepare(Entry::Eval);
}

Evaluator::Evaluator(Executor &executor, const Config &config, const Dataset &data,
                     int64_t maxSamples, ReferenceLogProbs *references)
    : Evaluator(executor, config,
                SampleStream::forEvaluation(data, executor.manifest().sequence, maxSamples),
                std::min(maxSamples, data.sampleCount(executor.manifest().sequence)), references) {}

void Evaluator::runRound(int64_t round, Stopper *stopper) {
  if (stopper)
    stopper->poll();
  feeder.read(round);
  feeder.upload();
  if (executor.mesh().pipeline > 1)
    runSchedule(
        executor, executor.tables().evalSchedule, [](int64_t) { return Entry::Eval; },
        [](int64_t) {});
  else
    executor.run(Entry::Eval);
}

Evaluation Evaluator::run(Stopper *stopper) {
  int64_t targets = 0, divisor = 0;
  double sum = 0;
  for (int64_t first = 0, taken = 0; first < count; first += taken) {
    taken = std::min(feeder.mostSamples(), count - first);
    const Batch batch = feeder.take(stream, first, taken);
    targets += batch.targets;
    divisor += batch.divisor;
    for (int64_t round = 0; round * feeder.stride < batch.sequences; ++round) {
      runRound(round, stopper);
      sum += executor.read(lossSum);
    }
  }
  // Only the last stage has the loss. It is sent once, so that the stages work at the same time.
  if (Job &job = executor.job(); executor.mesh().pipeline > 1) {
    if (job.rank() == job.size() - 1)
      job.sendToRoot(&sum, sizeof sum);
    if (job.rank() == 0)
      job.receive(job.size() - 1, &sum, sizeof sum);
    job.broadcast(&sum, sizeof sum);
  }
  return {targets, divisor > 0 ? sum / static_cast<double>(divisor) : NAN};
}

void Evaluator::addReferences(Stopper *stopper, const std::function<void()> &prepare) {
  for (int64_t first = 0; first < count; first += feeder.mostSamples()) {
    const Batch batch = feeder.take(stream, first, std::min(feeder.mostSamples(), count - first));
    const std::span<const PairPacker::Pair> pairs = feeder.pairs()->pairs();
    if (std::ranges::all_of(pairs, [&](const PairPacker::Pair &pair) {
          return references->byPair.contains(pair.digest);
        }))
      continue;
    prepare();
    const std::vector<float> scores = scoreAnswers(batch, stopper);
    for (const PairPacker::Pair &pair : pairs)
      references->byPair.try_emplace(
          pair.digest, std::array{scores[2 * pair.number], scores[2 * pair.number + 1]});
  }
}

std::vector<float> Evaluator::scoreAnswers(const Batch &batch, Stopper *stopper) {
  Job &job = executor.job();
  const Mesh &mesh = executor.mesh();
  const StateInfo &output = executor.state(states::answerLogProbs);
  const int64_t slots = output.shape[1] / 2;
  const bool reports = mesh.index(Axes::Tensor | Axes::Context, job.rank()) == 0 &&
                       mesh.stageOf(job.rank()) == mesh.pipeline - 1;
  std::vector<float> scores(2 * batch.divisor), own(feeder.microBatch * 2 * slots);
  for (int64_t round = 0; round * feeder.stride < batch.sequences; ++round) {
    runRound(round, stopper);
    executor.download(output, own.data());
    for (const PairPacker::Pair &pair : feeder.pairs()->pairs())
      if (const int64_t row = pair.row - round * feeder.stride - feeder.ownStart;
          reports && row >= 0 && row < feeder.microBatch)
        for (const int answer : {0, 1})
          scores[2 * pair.number + answer] = own[(2 * row + answer) * slots + pair.slot];
  }
  // Each number is 0 on all ranks but one.
  const auto bytes = static_cast<int64_t>(scores.size() * sizeof(float));
  if (job.rank() != 0)
    job.sendToRoot(scores.data(), bytes);
  std::vector<float> theirs(scores.size());
  for (int rank = 1; job.rank() == 0 && rank < job.size(); ++rank) {
    job.receive(rank, theirs.data(), bytes);
    std::ranges::transform(scores, theirs, scores.begin(), std::plus());
  }
  job.broadcast(scores.data(), bytes);
  return scores;
}

} // namespace gptc
