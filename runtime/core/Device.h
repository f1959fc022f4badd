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

/// Work that can be queued again as a whole, with the arguments that it had.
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
  /// The time since mark 0. Waits for the queue to get there.
  virtual double seconds(int64_t number) = 0;
};

/// Memory and a queue of work. Failures throw `RunError`.
class Device {
public:
  virtual ~Device() = default;

  /// For the banner: "Intel Xeon, 2 threads, 16-float vectors".
  virtual std::string describe() const = 0;
  /// The maker's figures, where they are known.
  virtual Limits limits() const { return {}; }
  /// The same, or what a moment's measuring gives.
  virtual Limits measureLimits() { return limits(); }
  virtual int64_t freeBytes() const = 0;
  /// What must stay free after the arena, for whatever the driver and the libraries allocate later.
  virtual int64_t marginBytes() const { return 0; }
  /// Whether the machine's other ranks draw on the same free bytes.
  virtual bool sharesMemory() const { return false; }
  /// As the driver or the operating system reports it. Allocates nothing.
  virtual int64_t usedBytes() const = 0;

  /// Uninitialised memory, aligned to `bufferAlignment`, that lives as long as the device.
  virtual void *allocate(int64_t bytes) = 0;
  /// Copies after the work queued so far. `source` may be reused on return.
  virtual void upload(void *destination, const void *source, int64_t bytes) = 0;
  /// Waits for the work queued so far, then copies.
  virtual void download(void *destination, const void *source, int64_t bytes) = 0;

  /// Waits for the work queued so far.
  virtual void finish() const {}
  /// Null if the device cannot offload. It must outlive the result.
  virtual std::unique_ptr<Offloader> makeOffloader() { return nullptr; }

  /// Waits for the work that was queued before the previous call. Called after each micro-batch, it
  /// keeps the device busy and the host at most one ahead, so that a job can stop promptly.
  virtual void limitBacklog() {}

  /// Kernels that run between these two are recorded instead. False if the device cannot record.
  virtual bool beginRecording() { return false; }
  virtual std::unique_ptr<Recording> endRecording() { return nullptr; }

  /// Null if work is done by the time it is queued, so that the host's clock serves.
  virtual std::unique_ptr<Timeline> makeTimeline(int64_t /*marks*/) { return nullptr; }
  /// Names what follows, for the maker's profiler. Ranges nest.
  virtual void beginRange(const char * /*name*/) {}
  virtual void endRange() {}

  /// Set before kernels are prepared. Without it, each takes its fallback.
  const TrialResults *trials = nullptr;
  /// Set before kernels are made, if the job has several devices.
  Communicator *communicator = nullptr;
  /// Likewise, if the program has a host arena.
  Offloader *offloader = nullptr;
};

} // namespace gptc
