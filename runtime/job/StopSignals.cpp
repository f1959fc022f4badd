// The signals are blocked, and one thread waits for them, so no handler runs on the stack of a
// library's kernel, or interrupts a call.
#include "runtime/job/StopSignals.h"

#include "support/base/Stopwatch.h"

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>

namespace gptc {

static std::atomic<bool> holding, recording, interrupted;
static std::atomic<int> held;

static void watch(sigset_t signals) {
  std::optional<Stopwatch> sinceInterrupt;
  for (int number = 0; ::sigwait(&signals, &number) == 0;) {
    if (number == SIGINT && recording) {
      interrupted = true;
      continue;
    }
    if (number == SIGINT && !sinceInterrupt)
      sinceInterrupt.emplace();
    const bool insists = number == SIGINT && sinceInterrupt->seconds() > echoSeconds;
    if (holding && !insists) {
      held = number;
      continue;
    }
    std::raise(number);
    ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr); // Reached only if the signal is ignored.
  }
}

void watchStopSignals() {
  static std::once_flag once;
  std::call_once(once, [] {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : stopSignals)
      sigaddset(&signals, number);
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    std::thread(watch, signals).detach();
  });
}

void holdStopSignals() {
  // Ctrl-C also ends a `tee` that the output goes to, and the save must outlive that.
  std::signal(SIGPIPE, SIG_IGN);
  held = 0;
  holding = true;
}

int heldStopSignal() { return held; }

void recordInterrupts() { recording = true; }

bool takeInterrupt() { return interrupted.exchange(false); }

} // namespace gptc
