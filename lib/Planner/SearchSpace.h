// The strategies that a configuration leaves open. Nothing made here changes what the user fixed.
#pragma once

#include "gptc/Planner/Lowering.h"

namespace gptc {

/// Whether `many` offloads everything that `few` does.
inline bool offloadsNoMore(Offloads few, Offloads many) {
  return few.optimizer <= many.optimizer && few.parameters <= many.parameters &&
         few.activations <= many.activations;
}

class SearchSpace {
public:
  /// Over the meshes that `firstMeshes` gives.
  explicit SearchSpace(const Lowering &lowering);
  /// The mesh that needs least memory must be the last.
  SearchSpace(const Lowering &lowering, std::vector<Mesh> meshes);

  /// Each set of offloads, simplest first.
  std::vector<Offloads> offloads() const;
  /// A family is a set of offloads, a mesh and a ZeRO stage. Simplest first.
  std::vector<Strategy> families(Offloads offload) const;

  /// `family` with the sizes that would suit unlimited memory, except that its loss chunk takes at
  /// most a quarter of `room`, the bytes left after the state.
  Strategy roomiest(const Strategy &family, int64_t room) const;
  /// `family` in the least memory that it can have without tiles.
  Strategy leanest(const Strategy &family) const;

  /// `strategy` with the nearest valid micro-batch, searching from `wanted` in direction `step`.
  /// Unchanged if there is none.
  Strategy withMicroBatch(const Strategy &strategy, int64_t wanted, int64_t step) const;
  Strategy withChunk(Strategy strategy, int64_t chunk) const;
  /// Unchanged in what the configuration states, and if there is no pipeline.
  Strategy withSchedule(Strategy strategy, int interleave, bool defers) const;
  /// Requires `choosesRecomputation`.
  Strategy recomputing(Strategy strategy, Strategy::Recompute mode, int64_t bytes = 0) const;

  bool choosesRecomputation() const;
  bool choosesTiles() const;
  /// The most layers' inputs that the search may add to what `strategy` recomputes.
  int64_t mostLayersToRecompute(const Strategy &strategy) const;
  bool choosesKeeping() const;

private:
  bool isOpen(KeyName key) const { return config.is(key, "auto"); }

  const Lowering &lowering;
  const Config &config;
  const Target &target;
  const int64_t sequence;
  const bool trains;
  const std::vector<Mesh> meshes;
};

} // namespace gptc
