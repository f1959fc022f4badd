// A ring of requests, and the thread that empties it.
#include "support/data/Prefetcher.h"

#include <csignal>
#include <pthread.h>

namespace gptc {

Prefetcher::Prefetcher(std::function<void(int64_t)> fetch) : fetch(std::move(fetch)) {
  // Block all signals while starting the thread, which inherits the mask. Signals must go to the
  // threads that expect them.
  sigset_t all, before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  thread = std::thread(&Prefetcher::work, this);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

Prefetcher::~Prefetcher() {
  {
    const std::lock_guard lock(mutex);
    stopping = true;
  }
  changed.notify_one();
  thread.join();
}

void Prefetcher::request(Range positions) {
  if (positions.count <= 0)
    return;
  {
    const std::lock_guard lock(mutex);
    begin += end - begin == ring.size();
    ring[end++ % ring.size()] = positions;
  }
  changed.notify_one();
}

void Prefetcher::work() {
  // With SCHED_BATCH, waking this thread does not preempt the thread that woke it.
  const sched_param priority{};
  ::pthread_setschedparam(::pthread_self(), SCHED_BATCH, &priority);
  std::unique_lock lock(mutex);
  for (;;) {
    changed.wait(lock, [this] { return stopping || begin != end; });
    if (stopping)
      return;
    Range &oldest = ring[begin % ring.size()];
    const int64_t position = oldest.first++;
    begin += --oldest.count == 0;
    lock.unlock();
    fetch(position);
    lock.lock();
  }
}

} // namespace gptc
