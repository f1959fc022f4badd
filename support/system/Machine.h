// What this process may use of the machine. Linux only.
#pragma once

#include <cstdint>
#include <string>

namespace gptc {

/// The cores in the affinity mask, or the cgroup's quota if that is less. At least 1.
int usableCores();
/// The same, had nothing narrowed the affinity mask within the cgroup.
int coresWithoutBinding();

/// The machine's memory, or the cgroup's limit if that is less.
int64_t totalMemoryBytes();
/// What can still be had without swapping, counting file caches as free, within the same limit.
int64_t availableMemoryBytes();
/// This process's resident set. Allocates nothing.
int64_t residentBytes();

std::string cpuName();

} // namespace gptc
