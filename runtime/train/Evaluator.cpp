#include "runtime/train/Evaluator.h"

#include <algorithm>
#include <cmath>

namespace gptc {

Evaluator::Evaluator(Executor &executor, const Config &config, const Dataset &data,
                     int64_t maxSamples)
    : executor(executor), lossSum(executor.state(states::evalLoss)),
      stream(SampleStream::forEvaluation(data, executor.manifest().sequence, maxSamples)),
      count(std::min(maxSamples, stream.samplesPerEpoch())), feeder(executor, config) {
  executor.prepare(Entry::Eval);
}

Evaluation Evaluator::run(Stopper *stopper) {
  const int64_t targets = feeder.countTargets(stream, 0, count);
  double sum = 0;
  for (int64_t first = 0; first < count; first += feeder.stride) {
    if (stopper)
      stopper->poll();
    feeder.read(stream, first, count);
    feeder.upload();
    executor.run(Entry::Eval);
    sum += executor.read(lossSum);
  }
  return {targets, targets > 0 ? sum / static_cast<double>(targets) : NAN};
}

} // namespace gptc
