// Saves and restores a job's state. Every rank makes the same calls, and handles its own share.
#pragma once

#include "runtime/train/Executor.h"
#include "runtime/train/RunLock.h"
#include "support/config/Config.h"
#include "support/text/Tokenizer.h"
#include "support/weights/CheckpointStore.h"

namespace gptc {

/// That of step `chosen`, or else the newest of `run` whose files all match their checksums. Throws
/// `InputError` if it has checkpoints, and none will do.
std::optional<Checkpoint> findCheckpoint(Job &job, const std::filesystem::path &run,
                                         std::optional<int64_t> chosen = {});

/// Sets every state as `Init` does, then takes the parameters and their moments from `checkpoint`.
void restoreState(Executor &executor, uint64_t seed, const Checkpoint &checkpoint);

class CheckpointWriter {
public:
  /// All must outlive this. `bestLoss` is that of the run's best weights so far.
  CheckpointWriter(Executor &executor, const std::filesystem::path &run, const RunLock &lock,
                   const Config &config, const std::optional<Tokenizer> &tokenizer,
                   const Fingerprints &fingerprints, double bestLoss);

  // These throw `RunError`, and then leave the run's checkpoints as they were.

  /// Returns the new checkpoint's folder.
  std::filesystem::path save(const Position &position, std::map<std::string, double> lossScale);
  /// Saves the weights if no earlier ones did as well on this validation data.
  void saveIfBest(const Position &position, double validationLoss);

private:
  using Kind = CheckpointStore::Kind;

  void write(Kind kind, Checkpoint checkpoint);
  /// Adds this rank's files to `checkpoint`.
  void writeShare(Kind kind, Checkpoint &checkpoint) const;
  /// On rank 0, which is given the others' lists of files.
  void finish(Kind kind, Checkpoint &checkpoint) const;

  Executor &executor;
  const std::filesystem::path run;
  const RunLock &lock;
  const CheckpointStore store;
  const Config &config;
  const std::optional<Tokenizer> &tokenizer;
  const Fingerprints &fingerprints;
  double bestLoss;
};

} // namespace gptc
