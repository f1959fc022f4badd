// What the training loop needs of a CPU or a GPU.
#pragma once

#include "runtime/core/Offloader.h"
#include "support/contract/Floor.h"

#include <cstdint>
#include <memory>
#include <string>

namespace gptc {

class Communicator;
struct TrialResults;

/// Recorded work, such as a CUDA graph, that can be queued again with its original arguments.
class Recording {
public:
  virtual ~Recording() = default;
  virtual void replay() = 0;
};

/// The times at which a queue reaches numbered marks.
class Timeline {
public:
  virtual ~Timeline() = default;
  virtual void mark(int64_t number) = 0;
  /// Returns the time from mark 0 to mark `number`. Waits for the queue to reach that mark.
  virtual double seconds(int64_t number) = 0;
};

/// Memory and a queue of work. Failures throw `RunError`.
class Device {
public:
  virtual ~Device() = default;

  /// For the banner: "Intel Xeon, 2 threads, 16-float vectors".
  virtual std::string describe() const = 0;
  /// Returns the vendor's nominal peak rates, where they are known.
  virtual Limits limits() const { return {}; }
  /// Returns the peak rates. A device that has no nominal rates may measure them briefly.
  virtual Limits measureLimits() { return limits(); }
  /// The peak that MFU is a share of, or 0 if it is not known. Call it only between steps, since a
  /// device may take a moment to measure it.
  virtual double peakFlops(Arithmetic arithmetic) { return limits().flops(arithmetic); }
  virtual int64_t freeBytes() const = 0;
  /// The memory that must stay free after the arena is allocated, for whatever the driver and the
  /// libraries allocate later.
  virtual int64_t marginBytes() const { return 0; }
  /// Whether `freeBytes` is shared with the other ranks on this machine.
  virtual bool sharesMemory() const { return false; }
  /// The memory in use, as the driver or the operating system reports it. Allocates nothing.
  virtual int64_t usedBytes() const = 0;

  /// Uninitialised memory, aligned to `bufferAlignment`, that lives as long as the device.
  virtual void *allocate(int64_t bytes) = 0;
  /// Copies after the work queued so far. `source` may be reused on return.
  virtual void upload(void *destination, const void *source, int64_t bytes) = 0;
  /// Waits for the work queued so far, then copies.
  virtual void download(void *destination, const void *source, int64_t bytes) = 0;

  /// Waits for the work queued so far.
  virtual void finish() const {}
  /// Returns null if the device cannot offload. The device must outlive the result.
  virtual std::unique_ptr<Offloader> makeOffloader() { return nullptr; }

  /// Waits for the work that was queued before the previous call. Calling it after each micro-batch
  /// keeps the device busy and the host at most one micro-batch ahead, so that a job can stop
  /// promptly.
  virtual void limitBacklog() {}

  /// Kernels launched from here until `endRecording` are recorded instead of run. Returns false if
  /// the device cannot record.
  virtual bool beginRecording() { return false; }
  virtual std::unique_ptr<Recording> endRecording() { return nullptr; }

  /// Returns null if the device runs work synchronously, in which case the host's clock can time
  /// it.
  virtual std::unique_ptr<Timeline> makeTimeline(int64_t /*marks*/) { return nullptr; }
  /// Opens a named range for the vendor's profiler. Ranges nest.
  virtual void beginRange(const char * /*name*/) {}
  virtual void endRange() {}

  /// The start-up trial's results. Set before kernels are prepared. If null, each kernel uses its
  /// fallback implementation.
  const TrialResults *trials = nullptr;
  /// Set before kernels are made, if the job has several devices.
  Communicator *communicator = nullptr;
  /// Set before kernels are made, if the program has a host arena.
  Offloader *offloader = nullptr;
};

} // namespace gptc
