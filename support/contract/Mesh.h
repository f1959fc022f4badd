// How a job's ranks are arranged, and the collectives that run among them.
#pragma once

#include "support/contract/Fields.h"
#include "support/contract/Target.h"

#include <compare>
#include <cstdint>
#include <vector>

namespace gptc {

/// A set of the mesh's axes. The ranks that differ only along them form a group, which is what a
/// collective runs over. A new axis needs a bit here, and a field and a row in `Mesh`.
enum class Axes : int32_t {
  None = 0,
  Tensor = 1,
  /// With `Expert`, the data-parallel ranks: `Expert` shares the experts out, and `Data` repeats
  /// it.
  Data = 2,
  Context = 4,
  Expert = 8,
  Pipeline = 16,
  Batch = Data | Expert,      ///< The ranks that read different samples.
  Replicas = Batch | Context, ///< The ranks that have the same dense weights, but other tokens.
  All = Replicas | Tensor | Pipeline
};

constexpr Axes operator|(Axes one, Axes other) {
  return static_cast<Axes>(static_cast<int32_t>(one) | static_cast<int32_t>(other));
}
constexpr bool contains(Axes set, Axes subset) { return (set | subset) == set; }
constexpr Axes without(Axes set, Axes removed) {
  return static_cast<Axes>(static_cast<int32_t>(set) & ~static_cast<int32_t>(removed));
}
constexpr Axes otherAxes(Axes axes) { return without(Axes::All, axes); }

/// Collectives on one queue finish in order. The axes that exchange activations have their own
/// queue, because a kernel is usually waiting for them, while other collectives may take as long as
/// a layer.
inline constexpr int collectiveQueues = 2;
constexpr int queueOf(Axes axes) {
  return axes == Axes::Tensor || axes == Axes::Context || axes == Axes::Expert ? 0 : 1;
}

/// The number of ranks along each axis. A rank's number has one digit for each axis.
struct Mesh {
  int data = 1, tensor = 1, context = 1, expert = 1, pipeline = 1;

  auto operator<=>(const Mesh &) const = default;

  struct Axis {
    Axes bit;
    const char *name; ///< In the IR, and of the field.
    int Mesh::*size;
  };
  /// From the least significant digit up, so the ranks that talk most are neighbours on a machine.
  static constexpr Axis axes[] = {{Axes::Tensor, "tensor", &Mesh::tensor},
                                  {Axes::Context, "context", &Mesh::context},
                                  {Axes::Expert, "expert", &Mesh::expert},
                                  {Axes::Data, "data", &Mesh::data},
                                  {Axes::Pipeline, "pipeline", &Mesh::pipeline}};

  constexpr int devices() const { return size(Axes::All); }
  constexpr int dataRanks() const { return size(Axes::Batch); }
  constexpr int stageOf(int rank) const { return index(Axes::Pipeline, rank); }
  /// The number of ranks in a group.
  constexpr int size(Axes over) const {
    int ranks = 1;
    for (const Axis &axis : axes)
      ranks *= contains(over, axis.bit) ? this->*axis.size : 1;
    return ranks;
  }
  /// The index of `rank` within its group.
  constexpr int index(Axes over, int rank) const {
    int index = 0, weight = 1;
    for (const Axis &axis : axes) {
      if (contains(over, axis.bit)) {
        index += rank % (this->*axis.size) * weight;
        weight *= this->*axis.size;
      }
      rank /= this->*axis.size;
    }
    return index;
  }
  /// The index of the group that contains `rank`.
  constexpr int group(Axes over, int rank) const { return index(otherAxes(over), rank); }
  /// The rank that has `index` in the group of `rank`.
  constexpr int member(Axes over, int rank, int index) const {
    int member = 0, weight = 1;
    for (const Axis &axis : axes) {
      const int size = this->*axis.size;
      const bool varies = contains(over, axis.bit);
      member += (varies ? index : rank / weight) % size * weight;
      index /= varies ? size : 1;
      weight *= size;
    }
    return member;
  }
  /// Those of the axes `over` that have several ranks. They give the same groups.
  constexpr Axes nontrivial(Axes over) const {
    Axes kept = Axes::None;
    for (const Axis &axis : axes)
      if (contains(over, axis.bit) && this->*axis.size > 1)
        kept = kept | axis.bit;
    return kept;
  }
  /// The distinct groups of several ranks that collectives may use. All ranks come first.
  std::vector<Axes> communicators() const {
    constexpr Axes ofExperts = without(Axes::Replicas, Axes::Expert);
    std::vector<Axes> groups;
    for (const Axes over :
         {Axes::All, Axes::Tensor, Axes::Context, Axes::Expert, Axes::Pipeline, ofExperts,
          Axes::Replicas, ofExperts | Axes::Tensor, Axes::Replicas | Axes::Tensor}) {
      bool isNew = size(over) > 1;
      for (const Axes known : groups)
        isNew &= known != nontrivial(over);
      if (isNew)
        groups.push_back(nontrivial(over));
    }
    return groups;
  }
  /// The smallest of those groups that spans `over`, or no axes if `over` has one rank.
  Axes communicatorFor(Axes over) const {
    Axes best = nontrivial(size(over) > 1 ? Axes::All : Axes::None);
    for (const Axes group : communicators())
      if (contains(group, nontrivial(over)) && size(group) < size(best))
        best = group;
    return best;
  }
};

/// Below, the group has R ranks, a piece is `count` elements, and pieces are in rank order.
enum class Collective {
  AllReduce,     ///< One piece in; the sum out, the same bits on every rank.
  ReduceScatter, ///< R pieces in; the sum of this rank's piece out.
  AllGather,     ///< One piece in; the pieces of all ranks out.
  Slice,         ///< R pieces in; this rank's piece out. Nothing is sent.
  AllMax,        ///< As `AllReduce`, but the largest of each F32 element. Only CUDA has it.
  AllToAll,      ///< R pieces in; this rank's piece from each rank out.
  Swap           ///< One piece in; the piece of the rank `peer` out. No other rank takes part.
};

/// A launch's row count is the number of tensors that it moves. Inputs: their sources. Outputs:
/// their destinations. Immediates: the low and the high word of each tensor's `count`.
struct CollectiveShape {
  Collective kind;
  Axes axes;
  ElementType type;
  int32_t peer = 0; ///< For a swap, an index in the group.

  GPTC_FIELDS(kind, axes, type, peer)
};

/// The bytes that each rank sends in a ring algorithm over `ranks` ranks, for pieces of `bytes`.
constexpr int64_t bytesSent(Collective kind, int64_t ranks, int64_t bytes) {
  if (kind == Collective::Slice || kind == Collective::Swap)
    return kind == Collective::Swap ? bytes : 0;
  return kind == Collective::AllReduce || kind == Collective::AllMax
             ? 2 * bytes * (ranks - 1) / ranks
             : bytes * (ranks - 1);
}

} // namespace gptc
