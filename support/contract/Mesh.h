// How a job's ranks are arranged, and the collectives that run among them.
#pragma once

#include "support/contract/Fields.h"
#include "support/contract/Target.h"

#include <cstdint>

namespace gptc {

/// The ranks that take part in a collective: those that differ only along this axis.
enum class Axis { Tensor, Data, All };

/// Collectives on one queue finish in order. Tensor-parallel collectives have their own queue,
/// because a kernel is usually waiting for them, while other collectives may take as long as a
/// layer.
inline constexpr int collectiveQueues = 2;
constexpr int queueOf(Axis axis) { return axis == Axis::Tensor ? 0 : 1; }

/// Rank r has tensor index r % tensor and data index r / tensor, so the ranks that talk most are
/// neighbours on one machine.
struct Mesh {
  int data = 1, tensor = 1;

  constexpr int devices() const { return data * tensor; }
  constexpr int size(Axis axis) const {
    return axis == Axis::Tensor ? tensor : axis == Axis::Data ? data : devices();
  }
  /// The index of `rank` within its group along `axis`.
  constexpr int index(Axis axis, int rank) const {
    return axis == Axis::Tensor ? rank % tensor : axis == Axis::Data ? rank / tensor : rank;
  }
  /// The index of the group along `axis` that contains `rank`.
  constexpr int group(Axis axis, int rank) const {
    return axis == Axis::Tensor ? rank / tensor : axis == Axis::Data ? rank % tensor : 0;
  }
};

/// Below, the group has R ranks, a piece is `count` elements, and pieces are in rank order.
enum class Collective {
  AllReduce,     ///< One piece in; the sum out, the same bits on every rank.
  ReduceScatter, ///< R pieces in; the sum of this rank's piece out.
  AllGather,     ///< One piece in; the pieces of all ranks out.
  Slice          ///< R pieces in; this rank's piece out. Nothing is sent.
};

/// A launch's row count is the number of tensors that it moves. Inputs: their sources. Outputs:
/// their destinations. Immediates: the low and the high word of each tensor's `count`.
struct CollectiveShape {
  Collective kind;
  Axis axis;
  ElementType type;

  GPTC_FIELDS(kind, axis, type)
};

/// The bytes that each rank sends in a ring algorithm over `ranks` ranks, for pieces of `bytes`.
constexpr int64_t bytesSent(Collective kind, int64_t ranks, int64_t bytes) {
  if (kind == Collective::Slice)
    return 0;
  return kind == Collective::AllReduce ? 2 * bytes * (ranks - 1) / ranks : bytes * (ranks - 1);
}

} // namespace gptc
