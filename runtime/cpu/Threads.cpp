// Spreads tasks over an OpenMP team. Each thread starts on a contiguous share, so that consecutive
// kernels find their rows in the same core's cache, and then helps with what the others have left.
#include "runtime/cpu/Threads.h"

#include "runtime/cpu/OpenMP.h"

namespace gptc::cpu {
namespace {

#if defined(__x86_64__)
constexpr uint64_t flushBits = 0x8040; // Flush to zero; denormals are zero.
uint64_t readFloatControl() { return __builtin_ia32_stmxcsr(); }
void writeFloatControl(uint64_t value) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(value)); }
#elif defined(__aarch64__)
constexpr uint64_t flushBits = 1U << 24;
uint64_t readFloatControl() {
  uint64_t value = 0;
  asm volatile("mrs %0, fpcr" : "=r"(value));
  return value;
}
void writeFloatControl(uint64_t value) { asm volatile("msr fpcr, %0" : : "r"(value)); }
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

} // namespace

void Threads::run(int64_t tasks, const void *task, Invoker invoke) {
  const int threads = count();
  if (threads == 1 || tasks <= 1) {
    const FlushDenormals flush;
    for (int64_t index = 0; index < tasks; ++index)
      invoke(task, index, 0);
    return;
  }

  for (int thread = 0; thread < threads; ++thread) {
    shares[thread].next.store(tasks * thread / threads, std::memory_order_relaxed);
    shares[thread].end = tasks * (thread + 1) / threads;
  }
  // Every thread visits every share, so all are done even if OpenMP grants a smaller team.
  auto work = [&] {
    const FlushDenormals flush;
    const int thread = omp_get_thread_num();
    for (int distance = 0; distance < threads; ++distance) {
      Share &share = shares[(thread + distance) % threads];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
        if (index < share.end)
          invoke(task, index, thread);
      }
    }
  };
  // Always the whole team: libgomp ends the threads that a smaller one leaves out.
  GOMP_parallel([](void *erased) { (*static_cast<decltype(work) *>(erased))(); }, &work, threads,
                0);
}

} // namespace gptc::cpu
