// A run's checkpoints: their names, and changes to them that a kill at any moment leaves whole.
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

  /// Newest first.
  std::vector<int64_t> steps(Kind kind) const;
  std::filesystem::path path(Kind kind, int64_t step) const;
  /// Where a checkpoint is written before `commit`.
  std::filesystem::path draft(Kind kind, int64_t step) const;

  /// The newest of `steps` for which `check` throws no `InputError`. Warns of the others if asked
  /// to, and throws `InputError` if there are only such.
  std::optional<Checkpoint> newestWhole(std::span<const int64_t> steps, bool warn,
                                        const std::function<void(const Checkpoint &)> &check) const;

  // Only the holder of the run's lock may call these. They throw `RunError`.

  /// Makes the draft a checkpoint on the disk, and only then removes all but `keep` of its kind.
  void commit(Kind kind, int64_t step, int64_t keep) const;
  void remove(Kind kind, int64_t step) const;
  /// Renames every checkpoint after `step`, so that it is neither used nor removed.
  std::vector<std::filesystem::path> setAsideAfter(int64_t step, const char *extension) const;
  void removeDrafts() const;

private:
  std::filesystem::path folder;
};

} // namespace gptc
