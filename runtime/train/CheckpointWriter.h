// Saves a job's state, while training goes on if there is room for a copy. Every rank makes
// the same calls, and writes its own share.
#pragma once

#include "runtime/train/CheckpointShard.h"
#include "runtime/train/RunLock.h"
#include "support/base/Stopwatch.h"
#include "support/config/Config.h"
#include "support/text/Tokenizer.h"
#include "support/weights/CheckpointStore.h"

#include <future>
#include <utility>

namespace gptc {

struct SaveMode {
  /// Every rank calls this, and gets the same answer. Throws `InputError` if
  /// `checkpoint.background` is true and some rank has no room for its copy.
  static SaveMode choose(Executor &executor, const Config &config);

  bool background = false;
  std::string description; ///< For the banner.
};

/// One save is under way at a time. If it fails, the call that finds out throws `RunError` on every
/// rank, and the run's earlier checkpoints stay.
class CheckpointWriter {
public:
  /// What the run's checkpoints have in common. The references must outlive the writer.
  struct Run {
    std::filesystem::path folder;
    const RunLock &lock;
    const Config &config;
    const std::optional<Tokenizer> &tokenizer;
    const Fingerprints &fingerprints;
    const std::optional<Base> &base;
  };
  /// A checkpoint, the best weights or both, of one step.
  struct Request {
    Position position;
    /// For a checkpoint: the loss scaler's state.
    std::optional<std::map<std::string, double>> lossScale;
    std::optional<double> validationLoss; ///< For the best weights.
    bool waits = false;                   ///< No training follows, so a copy would gain nothing.
    double stepSeconds = 0;               ///< How soon the next chance to commit will come.
  };

  /// `bestLoss` is the validation loss of the run's best weights so far.
  CheckpointWriter(Executor &executor, Run run, const SaveMode &mode, double bestLoss);

  /// Whether no earlier weights did as well on this validation data. The caller then saves these.
  bool takeIfBest(double validationLoss);
  /// Finishes the save that is under way, and starts this one.
  void save(const Request &request);
  /// Moves the save on, if every rank's files are on disk. Waits for no disk.
  void poll() { advance(/*waits=*/false); }
  void finish() { advance(/*waits=*/true); }
  /// Waits for this rank's thread alone, without a word to the other ranks.
  void awaitThread() const {
    if (fromCopy && pending.valid())
      pending.wait();
  }
  /// How long saves have held training up since the last call.
  double takeWaitSeconds() { return std::exchange(waitSeconds, 0); }

  /// Rank 0 calls this before a checkpoint gets its name, from any thread.
  std::function<void()> beforeCommit;
  /// Told of each checkpoint once it has its name, with the time that its save took.
  std::function<void(int64_t step, const std::filesystem::path &, double seconds)> afterCommit;

private:
  using Kind = CheckpointStore::Kind;
  enum class Phase { Idle, Writing, Committing };

  void begin(Phase next, std::function<void()> work);
  void advance(bool waits);
  bool allRanksAreDone() const;
  void requireLock() const;
  [[noreturn]] void fail(const std::string &cause);
  void writeShares();
  /// Gives rank 0 the sizes and checksums of the other ranks' files.
  void collectFiles(Checkpoint &checkpoint) const;
  /// Writes the index, and gives the folder its name.
  void commit(Kind kind, Checkpoint &checkpoint) const;

  Executor &executor;
  const Run run;
  const CheckpointStore store;
  const bool background;
  double bestLoss, waitSeconds = 0;
  std::vector<CheckpointShard> shards; ///< The weights, then each slot.

  Phase phase = Phase::Idle;
  bool fromCopy = false;
  Stopwatch sinceStart;
  /// The best weights come first: a resumed run does not repeat an evaluation that is on record.
  std::vector<std::pair<Kind, Checkpoint>> drafts;
  std::future<void> pending; ///< Last, since its destructor waits for the thread.
};

} // namespace gptc
