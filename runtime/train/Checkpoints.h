// Saves and restores a job's state. Every rank makes the same calls, and handles its own share.
#pragma once

#include "runtime/train/Executor.h"
#include "runtime/train/RunBase.h"
#include "runtime/train/RunLock.h"
#include "support/config/Config.h"
#include "support/text/Tokenizer.h"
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

class CheckpointWriter {
public:
  /// The reference arguments must outlive this. `bestLoss` is the validation loss of the run's best
  /// weights so far.
  CheckpointWriter(Executor &executor, const std::filesystem::path &run, const RunLock &lock,
                   const Config &config, const std::optional<Tokenizer> &tokenizer,
                   const Fingerprints &fingerprints, const std::optional<Base> &base,
                   double bestLoss);

  // On failure, `save` and `saveIfBest` throw `RunError` and leave the run's checkpoints unchanged.

  /// Returns the new checkpoint's folder.
  std::filesystem::path save(const Position &position, std::map<std::string, double> lossScale);
  /// Saves the weights if no earlier ones did as well on this validation data.
  void saveIfBest(const Position &position, double validationLoss);

private:
  using Kind = CheckpointStore::Kind;

  void write(Kind kind, Checkpoint checkpoint);
  /// Adds this rank's files to `checkpoint`.
  void writeShare(Kind kind, Checkpoint &checkpoint) const;
  /// Writes the index and commits the checkpoint. Runs on rank 0, once `checkpoint` lists the files
  /// of every rank.
  void finish(Kind kind, Checkpoint &checkpoint) const;

  Executor &executor;
  const std::filesystem::path run;
  const RunLock &lock;
  const CheckpointStore store;
  const Config &config;
  const std::optional<Tokenizer> &tokenizer;
  const Fingerprints &fingerprints;
  const std::optional<Base> &base;
  double bestLoss;
};

} // namespace gptc
