#include "runtime/train/Checkpoints.h"

#include "runtime/job/Broadcasts.h"
#include "runtime/train/FileTensor.h"
#include "runtime/train/Weights.h"
#include "support/base/Format.h"

#include <algorithm>

namespace gptc {

namespace fs = std::filesystem;

std::optional<Checkpoint> findCheckpoint(Job &job, const fs::path &run,
                                         std::optional<int64_t> chosen) {
  const CheckpointStore store(run);
  const std::vector<int64_t> steps = broadcastList(
      job, job.rank() == 0 ? store.steps(CheckpointStore::Kind::Step) : std::vector<int64_t>());
  const auto verify = [&](const Checkpoint &checkpoint) {
    const std::string failure = firstFailure(
        job, [&] { checkpoint.verify(Checkpoint::Part::Slots, job.rank(), job.size()); });
    if (!failure.empty())
      throw InputError(failure);
  };
  if (!chosen)
    return store.newestIntact(steps, job.rank() == 0, verify);
  if (std::ranges::count(steps, *chosen) == 0) {
    std::vector<std::string> choices{"last"};
    for (const int64_t step : steps)
      choices.push_back(std::to_string(step));
    throw InputError(
        strFormat("{} has no checkpoint of step {} to resume from; --checkpoint can be {}", run,
                  *chosen, join(choices, ", ")));
  }
  Checkpoint checkpoint = Checkpoint::open(store.path(CheckpointStore::Kind::Step, *chosen));
  verify(checkpoint);
  return checkpoint;
}

void restoreState(Executor &executor, uint64_t seed, const Checkpoint &checkpoint,
                  const RunBase &base) {
  initializeState(executor, seed, base.weightsOf(checkpoint));
  for (const std::string &slot : executor.manifest().slots())
    loadStates(executor, slotTensors(executor.manifest(), slot), checkpoint.tensors(slot));
}

} // namespace gptc
