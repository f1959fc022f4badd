// Keeps a second job out of a run's folder.
#pragma once

#include "runtime/job/Job.h"
#include "support/system/Files.h"

#include <optional>

namespace gptc {

/// Rank 0 holds the lock. The operating system releases it when that process ends, however it ends.
class RunLock {
public:
  /// Every rank calls this. Creates the folder if need be. Throws `InputError` if it cannot be
  /// written, if another job has it, or if some rank does not see it within `patienceSeconds`.
  RunLock(Job &job, const std::filesystem::path &run, double patienceSeconds);

  /// Throws `RunError` if a later job has taken the folder, which can happen on a file system that
  /// does not support locks.
  void requireHeld() const;
  /// Whether the folder's lock file is one of gptc's.
  static bool wasTaken(const std::filesystem::path &run);

private:
  std::string take(const std::filesystem::path &run);

  std::filesystem::path path;
  std::optional<Descriptor> file;
  std::string holder;
};

} // namespace gptc
