// A thread that prefetches samples from the disk.
#pragma once

#include "support/data/RandomAccessFile.h"

#include <array>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace gptc {

/// Prefetching needs its own thread because even a readahead request can block: on the file's
/// metadata, a full I/O queue, or the network.
class Prefetcher {
public:
  /// `fetch` is called on the thread with each position. It must not throw.
  explicit Prefetcher(std::function<void(int64_t)> fetch);
  ~Prefetcher();

  /// Queues `positions`, without waiting for `fetch` or allocating. If the queue is full (thousands
  /// of requests), the oldest request is dropped.
  void request(Range positions);

private:
  void work();

  std::function<void(int64_t)> fetch;
  std::mutex mutex;
  std::condition_variable changed;
  std::array<Range, 4096> ring{};
  size_t begin = 0, end = 0; ///< Both only increase, and index the ring modulo its size.
  bool stopping = false;
  std::thread thread;
};

} // namespace gptc
