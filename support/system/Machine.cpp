// Asks the scheduler, /proc and the cgroup.
#include "support/system/Machine.h"

#include "support/system/Cgroup.h"
#include "support/system/Files.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace gptc {

/// What follows the colon on the first line of `file` that starts with `name`, or "".
static std::string readField(const char *file, std::string_view name) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);)
    if (line.starts_with(name))
      return line.substr(std::min(line.size(), line.find_first_not_of(" \t:", name.size())));
  return "";
}

int usableCores() {
  cpu_set_t mask;
  const int64_t cores = ::sched_getaffinity(0, sizeof mask, &mask) == 0
                            ? CPU_COUNT(&mask)
                            : ::sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::max<int64_t>(1, std::min(cores, readCgroupLimits().cores)));
}

int coresWithoutBinding() {
  cpu_set_t bound, all;
  if (::sched_getaffinity(0, sizeof bound, &bound) != 0)
    return usableCores();
  // The kernel narrows a request for all cores to those that the cgroup allows.
  std::memset(&all, 0xFF, sizeof all);
  ::sched_setaffinity(0, sizeof all, &all);
  const int cores = usableCores();
  ::sched_setaffinity(0, sizeof bound, &bound);
  return cores;
}

int64_t totalMemoryBytes() {
  return std::min<int64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE),
                           readCgroupLimits().memoryBytes);
}

int64_t availableMemoryBytes() {
  const std::string kibibytes = readField("/proc/meminfo", "MemAvailable");
  const int64_t available = kibibytes.empty() ? totalMemoryBytes() : std::stoll(kibibytes) * 1024;
  return std::min(available, readCgroupLimits().freeMemoryBytes);
}

int64_t residentBytes() {
  const Descriptor file(::open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  char text[128] = {};
  if (::read(file.get(), text, sizeof text - 1) <= 0)
    return 0;
  const char *residentPages = std::strchr(text, ' '); // The second field.
  return residentPages ? std::strtoll(residentPages, nullptr, 10) * ::sysconf(_SC_PAGESIZE) : 0;
}

std::string cpuName() {
  const std::string name = readField("/proc/cpuinfo", "model name");
  return name.empty() ? "CPU" : name;
}

bool allowAmx() {
#ifdef __x86_64__
  constexpr int requestPermission = 0x1023, tileData = 18; // Headers before Linux 5.16 lack them.
  return ::syscall(SYS_arch_prctl, requestPermission, tileData) == 0;
#else
  return false;
#endif
}

} // namespace gptc
