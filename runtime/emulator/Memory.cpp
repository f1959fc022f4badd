// Reserves, protects and poisons the emulated device's memory.
#include "runtime/emulator/Memory.h"

#include "runtime/emulator/Fault.h"
#include "runtime/emulator/Sanitizer.h"
#include "support/contract/KernelShapes.h"

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <sys/mman.h>
#include <unistd.h>

namespace gptc::emulator {
namespace {

// An odd multiple of the alignment, so that allocations are not routinely page-aligned.
constexpr size_t gapBytes = 17 * bufferAlignment;

struct sigaction previousHandler;

/// Explains a crash on device memory. Returning repeats the access under the previous handler.
void explainCrash(int signal, siginfo_t *info, void *) {
  constexpr std::string_view message =
      "error: the host touched emulated device memory, which only queued work may do\n";
  if (DeviceMemory::instance().spans(info->si_addr)) {
    [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
  }
  sigaction(signal, &previousHandler, nullptr);
}

size_t hashOf(const void *begin, size_t bytes) {
  return std::hash<std::string_view>()({static_cast<const char *>(begin), bytes});
}

bool isForgotten(const std::shared_ptr<PinnedMemory::Source> &source) {
  return source.use_count() == 1;
}

} // namespace

void poison(void *begin, size_t bytes) {
  auto *target = static_cast<unsigned char *>(begin);
  for (size_t i = 0; i < bytes && i < 2; ++i)
    target[i] = i == 0 ? 0xFF : 0x7F;
  for (size_t done = 2; done < bytes; done *= 2)
    std::memcpy(target + done, target, std::min(done, bytes - done));
}

bool overlap(const void *first, size_t firstBytes, const void *second, size_t secondBytes) {
  const auto a = reinterpret_cast<uintptr_t>(first), b = reinterpret_cast<uintptr_t>(second);
  return std::max(a, b) < std::min(a + firstBytes, b + secondBytes);
}

void Allocations::add(const void *begin, size_t bytes) {
  sizes[reinterpret_cast<uintptr_t>(begin)] = bytes;
}

size_t Allocations::remove(const void *begin) {
  const auto entry = sizes.extract(reinterpret_cast<uintptr_t>(begin));
  require(!entry.empty(), "no allocation begins at {}", begin);
  return entry.mapped();
}

bool Allocations::holds(const void *begin, size_t bytes) const {
  const auto address = reinterpret_cast<uintptr_t>(begin);
  const auto next = sizes.upper_bound(address);
  if (next == sizes.begin())
    return false;
  const auto [start, size] = *std::prev(next);
  return bytes <= size && address - start <= size - bytes;
}

DeviceMemory::Access::Access() { instance().protect(0, PROT_READ | PROT_WRITE); }
DeviceMemory::Access::~Access() { instance().protect(0, PROT_NONE); }

DeviceMemory::NoAccess::NoAccess() { instance().protect(0, PROT_NONE); }
DeviceMemory::NoAccess::~NoAccess() { instance().protect(0, PROT_READ | PROT_WRITE); }

DeviceMemory &DeviceMemory::instance() {
  static DeviceMemory memory;
  return memory;
}

DeviceMemory::DeviceMemory()
    : capacity(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)),
      base(static_cast<char *>(
          mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (base == MAP_FAILED)
    throw Fault(cudaErrorMemoryAllocation,
                strFormat("cannot reserve {} bytes of addresses; raise `ulimit -v`", capacity));
  struct sigaction handler{};
  handler.sa_sigaction = explainCrash;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &handler, &previousHandler);
}

void DeviceMemory::protect(size_t from, int protection) const {
  const size_t firstPage = from - from % sysconf(_SC_PAGESIZE);
  mprotect(base + firstPage, top - firstPage, protection);
}

void *DeviceMemory::allocate(size_t bytes) {
  if (bytes > freeBytes() || bytes + 2 * gapBytes + bufferAlignment > freeBytes())
    throw Fault(cudaErrorMemoryAllocation, "out of memory");
  const size_t from = top;
  top += gapBytes + roundUp(bytes, bufferAlignment) + gapBytes;
  char *begin = base + from + gapBytes;

  protect(from, PROT_READ | PROT_WRITE);
  sanitizer::allow(base + from, top - from);
  poison(base + from, top - from);
  sanitizer::forbid(base + from, top - from);
  sanitizer::allow(begin, bytes);
  protect(from, PROT_NONE);
  allocations.add(begin, bytes);
  return begin;
}

void DeviceMemory::release(void *begin) {
  sanitizer::forbid(begin, allocations.remove(begin));
  // `CudaDevice` frees its allocations together, so addresses are reused only once all are free.
  if (allocations.empty()) {
    madvise(base, top, MADV_DONTNEED);
    top = 0;
  }
}

PinnedMemory::Access::Access() {
  std::erase_if(instance().watched, isForgotten);
  for (const std::shared_ptr<Source> &source : instance().watched)
    source->changedByHost |= hashOf(source->begin, source->bytes) != source->hash;
}

PinnedMemory::Access::~Access() {
  std::erase_if(instance().watched, isForgotten);
  for (const std::shared_ptr<Source> &source : instance().watched)
    source->hash = hashOf(source->begin, source->bytes);
}

PinnedMemory &PinnedMemory::instance() {
  static PinnedMemory memory;
  return memory;
}

void *PinnedMemory::allocate(size_t bytes) {
  void *begin = nullptr;
  if (bytes > DeviceMemory::instance().totalBytes() ||
      posix_memalign(&begin, bufferAlignment, bytes) != 0)
    throw Fault(cudaErrorMemoryAllocation, "out of memory");
  poison(begin, bytes);
  allocations.add(begin, bytes);
  return begin;
}

void PinnedMemory::release(void *begin) {
  allocations.remove(begin);
  std::free(begin);
}

std::shared_ptr<const PinnedMemory::Source> PinnedMemory::watch(const void *begin, size_t bytes) {
  return watched.emplace_back(std::make_shared<Source>(Source{begin, bytes, hashOf(begin, bytes)}));
}

} // namespace gptc::emulator
