// Follows a stage's schedule: runs its tasks, and exchanges their messages with other stages.
#pragma once

#include "runtime/train/Executor.h"

namespace gptc {

/// `entryOf` gives the entry whose tasks a micro-batch takes. `feed` sets the inputs for a
/// micro-batch, before each of its tasks.
void runSchedule(Executor &executor, std::span<const PipelineStep> schedule, const auto &entryOf,
                 const auto &feed) {
  using enum PipelineStep::Kind;
  Communicator &communicator = *executor.device().communicator;
  for (const PipelineStep &step : schedule) {
    const Job::Watch watch(executor.job());
    const Entry entry = entryOf(step.microBatch);
    if (step.kind == Run) {
      feed(step.microBatch);
      executor.run(entry, step.task, step.slot);
    } else if (step.kind == Wait) {
      communicator.awaitMessage(step.other);
    } else {
      const Direction direction = step.kind == Send ? Direction::Send : Direction::Receive;
      communicator.startMessage(direction, step.other,
                                executor.messageOf(entry, step.task, step.slot, direction));
    }
  }
  communicator.finishMessages();
}

} // namespace gptc
