// Collectives among the devices of a job, running beside each device's own queue.
#pragma once

#include "support/contract/Mesh.h"

#include <span>
#include <string>

namespace gptc {

/// One tensor of a collective, in device memory. The two ranges are apart, or in place as NCCL
/// means it: the smaller is this rank's piece of the larger. What is left of a source after a
/// reduction in place is undefined.
struct Transfer {
  const void *source;
  void *destination;
  int64_t count; ///< The elements of one piece.
};

/// Collectives are counted from the last `finish`. Those under way together never conflict, so they
/// may run in any order. All of these calls can be recorded. Failures throw `RunError`.
class Communicator {
public:
  virtual ~Communicator() = default;

  /// For the banner: "NCCL 2.28.9".
  virtual std::string describe() const = 0;
  /// Makes room, so that this many between two `finish`es allocate nothing.
  virtual void reserve(int64_t collectives, int64_t transfers) = 0;

  /// Begins once the work queued on the device so far is done. `transfers` is read before this
  /// returns. The group has at least two ranks.
  virtual void start(const CollectiveShape &shape, std::span<const Transfer> transfers) = 0;
  /// Holds back the device's later work until this collective, counted from 1, and those before it
  /// on its queue are done.
  virtual void await(int64_t number) = 0;
  /// The same for all of them, if there are any.
  virtual void finish() = 0;
  /// Called between launches, for a library that only moves data while it is called.
  virtual void poll() {}

  /// How long the device has been held back since the last call. May wait for the device.
  virtual double takeWaitSeconds() = 0;
};

} // namespace gptc
