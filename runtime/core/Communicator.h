// Collectives among the devices of a job. They overlap with the work on each device's own queue.
#pragma once

#include "support/contract/Mesh.h"

#include <span>
#include <string>

namespace gptc {

/// One tensor of a collective, in device memory. The source and destination are either disjoint or
/// in place in NCCL's sense: the smaller range is this rank's piece of the larger. After an
/// in-place reduction, the rest of the source is undefined. An all-to-all or a swap is never in
/// place.
struct Transfer {
  const void *source;
  void *destination;
  int64_t count; ///< The number of elements in one rank's piece.
};

enum class Direction { Send, Receive };
/// A range of device memory.
using DeviceBytes = std::span<std::byte>;

/// Collectives are numbered from the last `finish`. Collectives that are in flight together never
/// conflict, so they may run in any order. All of these calls can be captured in a `Recording`.
/// Failures throw `RunError`.
class Communicator {
public:
  virtual ~Communicator() = default;

  /// For the banner: "NCCL 2.28.9".
  virtual std::string describe() const = 0;
  /// Before it checks the free memory, every rank announces each collective of its program, and
  /// then calls `connectPeers`. That is for a library that allocates as it first sends to a peer.
  virtual void announce(const CollectiveShape &) {}
  virtual void connectPeers() {}
  /// Preallocates, so that this many collectives and transfers between two calls of `finish`
  /// allocate nothing.
  virtual void reserve(int64_t collectives, int64_t transfers) = 0;

  /// Starts a collective, which runs once the work queued on the device so far is done. `transfers`
  /// is read before this returns. The group must have at least two ranks.
  virtual void start(const CollectiveShape &shape, std::span<const Transfer> transfers) = 0;
  /// Makes the device's later work wait for collective `number`, counted from 1, and for the
  /// collectives before it on its queue.
  virtual void await(int64_t number) = 0;
  /// Makes the device's later work wait for all started collectives, if there are any.
  virtual void finish() = 0;
  /// Called between launches, for a library that only moves data while it is called.
  virtual void poll() {}

  /// Starts a message to or from this rank's counterpart in another stage of the pipeline, once the
  /// work queued on the device so far is done. A send ends only after its receive has started.
  /// Messages are numbered from 1, since the last `finishMessages`, and cannot be recorded.
  virtual void startMessage(Direction direction, int stage,
                            std::span<const DeviceBytes> buffers) = 0;
  /// Makes the device's later work wait for a message.
  virtual void awaitMessage(int64_t number) = 0;
  virtual void finishMessages() = 0;

  /// Returns the time that the device has spent waiting for collectives since the last call. May
  /// wait for the device.
  virtual double takeWaitSeconds() = 0;
};

} // namespace gptc
