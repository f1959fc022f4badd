// The limits that control groups, version 1 or 2, put on a process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>

namespace gptc {

/// The tightest limits among a group and its ancestors. A field is INT64_MAX if it is unlimited.
struct CgroupLimits {
  int64_t cores = std::numeric_limits<int64_t>::max(); ///< The quota, rounded up.
  int64_t memoryBytes = std::numeric_limits<int64_t>::max();
  int64_t freeMemoryBytes = std::numeric_limits<int64_t>::max(); ///< File caches count as free.
};

/// `membership` lists the groups, as /proc/PID/cgroup does; `root` is where they are mounted.
CgroupLimits readCgroupLimits(const std::filesystem::path &membership = "/proc/self/cgroup",
                              const std::filesystem::path &root = "/sys/fs/cgroup");

} // namespace gptc
