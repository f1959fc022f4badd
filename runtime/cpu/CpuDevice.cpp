// The CPU as a `Device`.
#include "runtime/cpu/CpuDevice.h"

#include "runtime/cpu/Threads.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/KernelShapes.h"
#include "support/system/Binding.h"
#include "support/system/Machine.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace gptc::cpu {
namespace {

constexpr int64_t hugePageBytes = 2 << 20;

struct Free {
  void operator()(void *memory) const { std::free(memory); }
};

class CpuDevice final : public Device {
public:
  CpuDevice(int threadCount, const CompiledUnits &units)
      : threads(threadCount), units(units), watch(units.bf16 ? units.bf16 : units.fp32) {}

  std::string describe() const override {
    const int cores = coresOfThisRank();
    return strFormat(
        "{}, {}{}, {}-float vectors", cpuName(), formatCount(threads.count(), "thread"),
        threads.count() < cores ? strFormat(" on {} cores ('target.threads' is compiled in)", cores)
                                : "",
        units.lanes);
  }
  Limits measureLimits() override { return cpu::measureLimits(threads, units.fp32, units.bf16); }
  double peakFlops(Arithmetic) override { return watch.sample(threads); }
  int64_t freeBytes() const override { return availableMemoryBytes(); }
  bool sharesMemory() const override { return true; }
  int64_t usedBytes() const override { return residentBytes(); }

  // The size is not rounded up, so AddressSanitizer's red zone starts right after the last byte.
  void *allocate(int64_t bytes) override {
    const bool huge = bytes >= hugePageBytes;
    void *memory = nullptr;
    if (posix_memalign(&memory, huge ? hugePageBytes : bufferAlignment, bytes) != 0)
      throw RunError("cannot allocate " + std::to_string(bytes) + " bytes with " +
                     std::to_string(freeBytes()) + " available; lower the micro-batch");
    allocations.emplace_back(memory);
#ifdef MADV_HUGEPAGE
    // Only advice: where the system refuses it, small pages work too.
    if (huge)
      madvise(memory, bytes / hugePageBytes * hugePageBytes, MADV_HUGEPAGE);
#endif
    return memory;
  }
  void upload(void *destination, const void *source, int64_t bytes) override {
    std::memcpy(destination, source, bytes);
  }
  void download(void *destination, const void *source, int64_t bytes) override {
    std::memcpy(destination, source, bytes);
  }

  Threads threads;

private:
  CompiledUnits units;
  PeakWatch watch;
  std::vector<std::unique_ptr<void, Free>> allocations;
};

} // namespace

std::unique_ptr<Device> makeDevice(int threads, const CompiledUnits &units) {
  if (units.amx && !allowAmx())
    throw InputError("Linux does not let this process use AMX; set 'target.bf16' to avx512");
  return std::make_unique<CpuDevice>(std::clamp<int>(threads, 1, usableCores()), units);
}

Threads &threadsOf(Device &device) { return dynamic_cast<CpuDevice &>(device).threads; }

} // namespace gptc::cpu
