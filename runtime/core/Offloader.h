// Pinned host memory, and the transfers and host kernels that overlap with a device's own queue.
#pragma once

#include <cstdint>

namespace gptc {

/// Transfer kernels and host kernels queue their launches here. The launches share one numbering,
/// which restarts at each `finish`. A launch begins once the work queued on the device so far is
/// done. Failures throw `RunError`.
class Offloader {
public:
  /// Waits for all that is queued.
  virtual ~Offloader() = default;

  /// The host memory that is still available to all of the machine's ranks together.
  virtual int64_t freeBytes() const = 0;
  /// Uninitialised pinned memory, aligned to `bufferAlignment`, that lives as long as this does.
  virtual void *allocate(int64_t bytes) = 0;
  /// Preallocates, so that this many launches between two calls of `finish` allocate nothing.
  virtual void reserve(int64_t launches) = 0;

  /// Makes the device's later work wait for launch `number`, counted from 1, and for the launches
  /// before it on its queue. Can be captured in a `Recording`.
  virtual void await(int64_t number) = 0;
  /// Makes the device's later work wait for all started launches, if there are any.
  virtual void finish() = 0;
};

} // namespace gptc
