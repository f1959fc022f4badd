// Each thread starts on a contiguous share of the tasks, so that consecutive kernels find their
// rows in the same core's cache, and then steals tasks from the other threads. The caller waits
// only for tasks that have started, so it never waits for an idle thread that is not scheduled.
#include "runtime/cpu/Threads.h"

#include "support/system/Files.h"

#include <climits>
#include <cstdlib>
#include <fcntl.h>
#include <linux/futex.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace gptc::cpu {

using namespace std::chrono_literals;

namespace {

#if defined(__x86_64__)
constexpr uint64_t flushBits = 0x8040; // Flush to zero; denormals are zero.
uint64_t readFloatControl() { return __builtin_ia32_stmxcsr(); }
void writeFloatControl(uint64_t value) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(value)); }
void relax() { __builtin_ia32_pause(); }
#elif defined(__aarch64__)
constexpr uint64_t flushBits = 1U << 24;
uint64_t readFloatControl() {
  uint64_t value = 0;
  asm volatile("mrs %0, fpcr" : "=r"(value));
  return value;
}
void writeFloatControl(uint64_t value) { asm volatile("msr fpcr, %0" : : "r"(value)); }
void relax() { asm volatile("yield"); }
#else
#error "the CPU runtime supports x86-64 and aarch64"
#endif

/// Softmax and Adam make denormals freely, and each can cost a hundred cycles.
class FlushDenormals {
public:
  FlushDenormals() { writeFloatControl(saved | flushBits); }
  ~FlushDenormals() { writeFloatControl(saved); }
  FlushDenormals(const FlushDenormals &) = delete;
  FlushDenormals &operator=(const FlushDenormals &) = delete;

private:
  uint64_t saved = readFloatControl();
};

/// The time for which this thread has been ready to run while its core ran something else. It is 0
/// if Linux does not count that.
std::chrono::nanoseconds runQueueDelay() {
  const Descriptor file(::open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC));
  char text[96] = {};
  char *second = text;
  if (::read(file.get(), text, sizeof text - 1) > 0)
    std::strtoll(text, &second, 10);
  return std::chrono::nanoseconds(std::strtoll(second, nullptr, 10));
}

} // namespace

Threads::SpinPolicy::SpinPolicy() {
  const char *policy = std::getenv("OMP_WAIT_POLICY");
  if (policy && ::strcasecmp(policy, "passive") == 0)
    stated = 0ns;
  else if (policy && ::strcasecmp(policy, "active") == 0)
    stated = 1s;
}

std::chrono::nanoseconds Threads::SpinPolicy::spinTime() {
  if (stated)
    return *stated;
  if (const auto now = std::chrono::steady_clock::now(); now - lastLook > 50ms) {
    const std::chrono::nanoseconds delay = runQueueDelay();
    contended = delay - lastDelay > (now - lastLook) / 8;
    lastLook = now;
    lastDelay = delay;
  }
  // Long enough to bridge the gap between two kernels, and short beside the scheduler's time slice.
  return contended ? 0us : 100us;
}

void Threads::Counter::awaitChange(uint32_t old, std::chrono::nanoseconds spinTime) {
  using Clock = std::chrono::steady_clock;
  constexpr int looksBetweenClocks = 32;
  for (const Clock::time_point end = Clock::now() + spinTime; Clock::now() < end;)
    for (int look = 0; look < looksBetweenClocks; ++look, relax())
      if (value.load(std::memory_order_acquire) != old)
        return;
  ++sleepers;
  while (value == old)
    ::syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, old, nullptr, nullptr, 0);
  --sleepers;
}

void Threads::Counter::wakeSleepers() {
  if (sleepers > 0)
    ::syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

Threads::Threads(int count) : shares(count) {
  helpers.reserve(count - 1);
  try {
    for (int thread = 1; thread < count; ++thread)
      helpers.emplace_back([this, thread] { help(thread); });
  } catch (...) {
    dismiss();
    throw;
  }
}

void Threads::dismiss() {
  ending = true;
  phase.value += 2;
  phase.wakeSleepers();
}

void Threads::takeTasks(int thread) {
  const FlushDenormals flush;
  const int threads = count();
  for (int distance = 0; distance < threads; ++distance) {
    Share &share = shares[(thread + distance) % threads];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index < share.end)
        invoke(task, index, thread);
    }
  }
}

void Threads::help(int thread) {
  SpinPolicy policy;
  for (uint32_t seen = phase.value; !ending; seen = phase.value) {
    if (seen % 2 == 1) {
      // Increment before checking the phase again. Then either the caller sees the increment and
      // waits, or this thread sees that the phase has ended.
      ++helping.value;
      if (phase.value == seen)
        takeTasks(thread);
      if (--helping.value == 0)
        helping.wakeSleepers();
    }
    phase.awaitChange(seen, policy.spinTime());
  }
}

void Threads::run(int64_t tasks, const void *work, Invoker invoker) {
  const int threads = count();
  if (threads == 1 || tasks <= 1) {
    const FlushDenormals flush;
    for (int64_t index = 0; index < tasks; ++index)
      invoker(work, index, 0);
    return;
  }
  task = work;
  invoke = invoker;
  for (int thread = 0; thread < threads; ++thread) {
    shares[thread].next.store(tasks * thread / threads, std::memory_order_relaxed);
    shares[thread].end = tasks * (thread + 1) / threads;
  }
  ++phase.value;
  phase.wakeSleepers();
  takeTasks(0);
  ++phase.value;
  while (const uint32_t busy = helping.value)
    helping.awaitChange(busy, callersPolicy.spinTime());
}

} // namespace gptc::cpu
