// Pinned host memory, and the transfers and host kernels that run beside a device's own queue.
#pragma once

#include <cstdint>

namespace gptc {

/// Transfers and host kernels start themselves here, and are counted together from the last
/// `finish`. Each begins once the work queued on the device so far is done. Failures throw
/// `RunError`.
class Offloader {
public:
  /// Waits for all that is queued.
  virtual ~Offloader() = default;

  /// The host memory that is still available to all of the machine's ranks together.
  virtual int64_t freeBytes() const = 0;
  /// Uninitialised pinned memory, aligned to `bufferAlignment`, that lives as long as this does.
  virtual void *allocate(int64_t bytes) = 0;
  /// Makes room, so that this many launches between two `finish`es allocate nothing.
  virtual void reserve(int64_t launches) = 0;

  /// Holds back the device's later work until this launch, counted from 1, and those before it on
  /// its queue are done. Can be recorded.
  virtual void await(int64_t number) = 0;
  /// The same for all of them, if there are any.
  virtual void finish() = 0;
};

} // namespace gptc
