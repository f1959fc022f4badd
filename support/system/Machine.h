// What this process may use of the machine. Linux only.
#pragma once

#include <cstdint>
#include <string>

namespace gptc {

/// The cores in the affinity mask, or the cgroup's quota if that is less. At least 1.
int usableCores();
/// What `usableCores` would return if the affinity mask allowed all of the cgroup's cores.
int coresWithoutBinding();

/// The machine's memory, or the cgroup's limit if that is less.
int64_t totalMemoryBytes();
/// The memory available without swapping, within the cgroup's limit. File caches count as free.
int64_t availableMemoryBytes();
/// This process's resident set. Allocates nothing.
int64_t residentBytes();

std::string cpuName();

/// Asks Linux to let this process use AMX's tiles, and returns whether it may.
bool allowAmx();

} // namespace gptc
