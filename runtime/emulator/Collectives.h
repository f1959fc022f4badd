// What the emulated NCCL's collectives demand of their arguments, and what they compute.
#pragma once

#include "runtime/emulator/Peers.h"
#include "support/contract/Mesh.h"

#include <string>

namespace gptc::emulator {

/// One rank's part in one collective. `Slice` is not one of NCCL's.
struct Operation {
  Collective kind;
  ElementType type;
  size_t count; ///< The elements of one piece.
  const void *source;
  void *destination;
  std::vector<int> members; ///< Their ranks among the peers, in the communicator's order.
  size_t place;             ///< This rank's index in `members`.

  /// "ncclAllReduce of 12 fp32"
  std::string describe() const;
  /// Refuses buffers that are misaligned, not in device memory, or overlap but are not in place.
  void requireValid() const;
  /// Whether either writes what the other touches.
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
