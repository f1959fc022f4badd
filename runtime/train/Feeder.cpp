#include "runtime/train/Feeder.h"

#include <algorithm>
#include <cmath>

namespace gptc {

Feeder::Feeder(Executor &executor, const Config &config, const ReferenceLogProbs *references)
    : microBatch(executor.manifest().microBatch), stride(microBatch * executor.mesh().dataRanks()),
      ownStart(microBatch * executor.mesh().index(Axes::Batch, executor.job().rank())),
      executor(executor), globalBatch(config[keys::train::globalBatch]),
      lookAhead(std::max(globalBatch, 2 * stride)),
      counted(executor.findState(states::countedTargets)),
      batch(microBatch, executor.manifest().sequence,
            bindInputs(executor.manifest(), states::batchPrefix)) {
  if (counted)
    executor.prepare(Entry::CountTargets);
  if (const StateInfo *answers = executor.findState(states::answerLogProbs))
    packer.emplace(executor.manifest().sequence, globalBatch,
                   config[keys::data::pack] ? answers->shape[1] / 2 : 1, *references);
}

Batch Feeder::take(const SampleStream &stream, int64_t first, int64_t count) {
  samples = &stream;
  firstSample = first;
  sequences = packer ? packer->pack(stream, first, count) : count;
  if (!packer) {
    const int64_t targets = countTargets();
    return {sequences, targets, targets};
  }
  stream.readAhead(first + count, count);
  Batch taken{sequences, 0, count};
  for (const PairPacker::Pair &pair : packer->pairs())
    taken.targets += pair.targets;
  return taken;
}

void Feeder::read(int64_t round) {
  const int64_t start = round * stride + ownStart;
  const int64_t count = std::clamp<int64_t>(sequences - start, 0, microBatch);
  if (!packer) {
    samples->readAhead(firstSample + start + lookAhead, microBatch);
    return batch.fill(*samples, firstSample + start, count);
  }
  for (int64_t row = 0; row < count; ++row)
    batch.setRow(row, packer->read(*samples, start + row));
  batch.padFrom(count);
}

int64_t Feeder::countTargets() {
  int64_t total = 0;
  if (counted) {
    for (int64_t round = 0; round * stride < sequences; ++round) {
      read(round);
      upload();
      executor.run(Entry::CountTargets);
      total += std::llround(executor.read(*counted));
    }
    return total;
  }
  const int64_t end = firstSample + sequences;
  for (int64_t first = firstSample; first < end; first += lookAhead) {
    if (!samples->countsEveryTarget()) // Every rank then reads every sample to count targets.
      samples->readAhead(first + lookAhead, lookAhead);
    total += batch.countTargets(*samples, first, std::min(lookAhead, end - first));
  }
  return total;
}

void Feeder::upload() {
  for (const auto &[bound, values] : batch.tensors())
    executor.upload(*bound.state, values.data());
}

} // namespace gptc
