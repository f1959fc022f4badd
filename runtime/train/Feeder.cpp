#include "runtime/train/Feeder.h"

#include <algorithm>
#include <cmath>

namespace gptc {

Feeder::Feeder(Executor &executor, const Config &config)
    : microBatch(executor.manifest().microBatch), stride(microBatch * executor.mesh().dataRanks()),
      ownStart(microBatch * executor.mesh().index(Axes::Batch, executor.job().rank())),
      executor(executor), lookAhead(std::max(config[keys::train::globalBatch], 2 * stride)),
      counted(executor.findState(states::countedTargets)),
      batch(microBatch, executor.manifest().sequence,
            bindInputs(executor.manifest(), states::batchPrefix)) {
  if (counted)
    executor.prepare(Entry::CountTargets);
}

void Feeder::read(const SampleStream &stream, int64_t first, int64_t end) {
  stream.readAhead(first + ownStart + lookAhead, microBatch);
  batch.fill(stream, first + ownStart, std::clamp<int64_t>(end - first - ownStart, 0, microBatch));
}

int64_t Feeder::countTargets(const SampleStream &stream, int64_t first, int64_t count) {
  int64_t total = 0;
  if (counted) {
    for (const int64_t end = first + count; first < end; first += stride) {
      read(stream, first, end);
      upload();
      executor.run(Entry::CountTargets);
      total += std::llround(executor.read(*counted));
    }
    return total;
  }
  for (const int64_t end = first + count; first < end; first += lookAhead) {
    if (!stream.countsEveryTarget()) // Every rank then reads every sample to count targets.
      stream.readAhead(first + lookAhead, lookAhead);
    total += batch.countTargets(stream, first, std::min(lookAhead, end - first));
  }
  return total;
}

void Feeder::upload() {
  for (const auto &[bound, values] : batch.tensors())
    executor.upload(*bound.state, values.data());
}

} // namespace gptc
