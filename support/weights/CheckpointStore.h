// Names, lists and changes a run's checkpoints. They stay intact if the process is killed at any
// time.
#pragma once

#include "support/weights/Checkpoint.h"

#include <functional>

namespace gptc {

class CheckpointStore {
public:
  enum class Kind {
    Step, ///< All that resuming needs.
    Best  ///< Only the weights.
  };

  explicit CheckpointStore(const std::filesystem::path &run);

  /// The steps that have a checkpoint of this kind, newest first.
  std::vector<int64_t> steps(Kind kind) const;
  std::filesystem::path path(Kind kind, int64_t step) const;
  /// Where a checkpoint is written before `commit`.
  std::filesystem::path draft(Kind kind, int64_t step) const;

  /// Opens the newest checkpoint among `steps` for which `check` throws no `InputError`. If `warn`
  /// is set, warns about each one that it skips. Throws `InputError` if all of them fail.
  std::optional<Checkpoint>
  newestIntact(std::span<const int64_t> steps, bool warn,
               const std::function<void(const Checkpoint &)> &check) const;

  // Only the holder of the run's lock may call the methods below. They throw `RunError`.

  /// Durably renames the draft to a checkpoint, and only then removes all but `keep` of its kind.
  void commit(Kind kind, int64_t step, int64_t keep) const;
  void remove(Kind kind, int64_t step) const;
  /// Renames every checkpoint after `step`, so that it is neither used nor removed.
  std::vector<std::filesystem::path> setAsideAfter(int64_t step, const char *extension) const;
  void removeDrafts() const;

private:
  std::filesystem::path folder;
};

} // namespace gptc
