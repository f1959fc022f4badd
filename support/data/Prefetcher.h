// A thread that asks the disk for samples before they are read.
#pragma once

#include "support/data/Scattered.h"

#include <array>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace gptc {

/// Even a request for pages can wait: for the file's metadata, a full queue, or a network.
class Prefetcher {
public:
  /// `fetch` is called on the thread with each position. It must not throw.
  explicit Prefetcher(std::function<void(int64_t)> fetch);
  ~Prefetcher();

  /// Neither waits for `fetch` nor allocates. If thousands of requests are waiting, the oldest is
  /// dropped.
  void request(Range positions);

private:
  void work();

  std::function<void(int64_t)> fetch;
  std::mutex mutex;
  std::condition_variable changed;
  std::array<Range, 4096> ring{};
  size_t begin = 0, end = 0; ///< They only grow, and index the ring modulo its size.
  bool stopping = false;
  std::thread thread;
};

} // namespace gptc
