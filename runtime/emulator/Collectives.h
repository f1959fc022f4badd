// What the emulated NCCL's collectives demand of their arguments, and what they compute.
#pragma once

#include "runtime/emulator/Peers.h"
#include "support/contract/Mesh.h"

#include <string>

namespace gptc::emulator {

/// One rank's part in one collective. `kind` is one that NCCL has a function for.
struct Operation {
  Collective kind;
  ElementType type;
  size_t count; ///< NCCL's count argument: the elements that each rank sends to each member.
  const void *source;
  void *destination;
  std::vector<int> members; ///< The members' ranks in `Peers`, in the communicator's order.
  size_t place;             ///< This rank's index in `members`.

  /// Returns a description such as "ncclAllReduce of 12 fp32".
  std::string describe() const;
  /// Refuses buffers that are misaligned, not in device memory, or overlap but are not in place.
  void requireValid() const;
  /// Whether either operation writes memory that the other reads or writes.
  bool conflictsWith(const Operation &other) const;
  /// Sums go in the members' order, and are rounded to `type` after each addition.
  void run(const Peers &peers) const;

private:
  size_t pieceBytes() const { return count * elementBytes(type); }
  size_t sourceBytes() const;
  size_t destinationBytes() const;
  bool isInPlace() const;
};

} // namespace gptc::emulator
