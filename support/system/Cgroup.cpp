// Reads the cgroup file system. A file that is missing, or says "max", sets no limit.
#include "support/system/Cgroup.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace gptc {

namespace fs = std::filesystem;

namespace {

struct MemoryFiles {
  const char *limit, *usage, *statisticsPrefix;
};
constexpr MemoryFiles version1{"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"};
constexpr MemoryFiles version2{"memory.max", "memory.current", ""};

/// The number at `index` in a file, or 0.
int64_t readNumber(const fs::path &file, int index = 0) {
  std::ifstream stream(file);
  int64_t number = 0;
  for (int i = 0; i <= index; ++i)
    stream >> number;
  return stream ? number : 0;
}

void limitCores(int64_t quota, int64_t period, CgroupLimits &limits) {
  if (quota > 0 && period > 0)
    limits.cores = std::min(limits.cores, (quota + period - 1) / period);
}

void limitMemory(const fs::path &group, const MemoryFiles &files, CgroupLimits &limits) {
  const int64_t limit = readNumber(group / files.limit);
  if (limit <= 0)
    return;
  int64_t used = readNumber(group / files.usage);
  const std::string prefix = files.statisticsPrefix;
  std::ifstream statistics(group / "memory.stat");
  std::string name;
  for (int64_t bytes = 0; statistics >> name >> bytes;)
    if (name == prefix + "active_file" || name == prefix + "inactive_file")
      used -= bytes;
  limits.memoryBytes = std::min(limits.memoryBytes, limit);
  limits.freeMemoryBytes =
      std::min(limits.freeMemoryBytes, limit - std::clamp<int64_t>(used, 0, limit));
}

} // namespace

CgroupLimits readCgroupLimits(const fs::path &membership, const fs::path &root) {
  CgroupLimits limits;
  std::ifstream lines(membership);
  std::string id, controllers, name;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, name)) {
    // In a container the mount's root is often the group itself, so the walk goes all the way up.
    for (fs::path level = fs::path(name).relative_path();; level = level.parent_path()) {
      const fs::path group = root / controllers / level;
      limitMemory(group, controllers.empty() ? version2 : version1, limits);
      limitCores(readNumber(group / "cpu.max"), readNumber(group / "cpu.max", 1), limits);
      limitCores(readNumber(group / "cpu.cfs_quota_us"), readNumber(group / "cpu.cfs_period_us"),
                 limits);
      if (level.empty())
        break;
    }
  }
  return limits;
}

} // namespace gptc
