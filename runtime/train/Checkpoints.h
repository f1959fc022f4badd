// Restores a job's state. Every rank makes the same calls, and handles its own share.
#pragma once

#include "runtime/train/Executor.h"
#include "runtime/train/RunBase.h"
#include "support/weights/CheckpointStore.h"

namespace gptc {

/// Returns the checkpoint of step `chosen`, or else the newest checkpoint of `run` whose files all
/// match their checksums. Throws `InputError` if the run has checkpoints but none is usable.
std::optional<Checkpoint> findCheckpoint(Job &job, const std::filesystem::path &run,
                                         std::optional<int64_t> chosen = {});

/// Sets every state as `Init` does, then loads the parameters and optimizer slots from
/// `checkpoint` and its base.
void restoreState(Executor &executor, uint64_t seed, const Checkpoint &checkpoint,
                  const RunBase &base);

} // namespace gptc
