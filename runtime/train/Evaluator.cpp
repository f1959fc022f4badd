#include "runtime/train/Evaluator.h"

#include "runtime/train/StageRunner.h"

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
  const bool isPipeline = executor.mesh().pipeline > 1;
  double sum = 0;
  for (int64_t first = 0; first < count; first += feeder.stride) {
    if (stopper)
      stopper->poll();
    feeder.read(stream, first, count);
    feeder.upload();
    if (isPipeline)
      runSchedule(
          executor, executor.tables().evalSchedule, [](int64_t) { return Entry::Eval; },
          [](int64_t) {});
    else
      executor.run(Entry::Eval);
    sum += executor.read(lossSum);
  }
  // Only the last stage has the loss. It is sent once, so that the stages work at the same time.
  if (Job &job = executor.job(); isPipeline) {
    if (job.rank() == job.size() - 1)
      job.sendToRoot(&sum, sizeof sum);
    if (job.rank() == 0)
      job.receive(job.size() - 1, &sum, sizeof sum);
    job.broadcast(&sum, sizeof sum);
  }
  return {targets, targets > 0 ? sum / static_cast<double>(targets) : NAN};
}

} // namespace gptc
