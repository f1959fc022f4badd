#include "SearchSpace.h"

#include "MeshRanking.h"

#include <bit>

namespace gptc {
namespace {

using enum Strategy::Recompute;

constexpr int64_t mebibyte = int64_t{1} << 20;
/// Smaller chunks, or more of them, would save next to nothing and slow the passes down.
constexpr int64_t smallestChunk = 64, maxChunks = 64;
/// A user-fixed loss chunk limits the micro-batch to this many chunks.
constexpr int64_t maxFixedChunks = 1024;

/// The search's starting sizes, which the cost model then refines.
struct Start {
  int64_t tokens; ///< Tokens per micro-batch. More would hardly speed up the GEMMs.
  /// Logit bytes per loss chunk. Each chunk reads and writes all of dW, so small chunks are slow.
  int64_t chunkBytes;
};
constexpr Start cpuStart{4096, 128 * mebibyte}, cudaStart{65536, 2048 * mebibyte};

int64_t powerOfTwoUpTo(int64_t most) {
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(most, 1)));
}

} // namespace

SearchSpace::SearchSpace(const Lowering &lowering) : SearchSpace(lowering, firstMeshes(lowering)) {}

SearchSpace::SearchSpace(const Lowering &lowering, std::vector<Mesh> meshes)
    : lowering(lowering), config(lowering.config), target(lowering.target),
      sequence(config[keys::train::seqLen]), trains(config[keys::compiler::backward]),
      meshes(std::move(meshes)) {}

bool SearchSpace::choosesRecomputation() const {
  return trains &&
         (isOpen(keys::memory::recompute) || (config.is(keys::memory::recompute, "selective") &&
                                              isOpen(keys::memory::recomputeBytes)));
}

bool SearchSpace::choosesTiles() const {
  // Tiling recomputes forward work, so `memory.recompute` "none" rules it out.
  return isOpen(keys::memory::tileSize) && !config.is(keys::memory::recompute, "none");
}

int64_t SearchSpace::mostLayersToRecompute(const Strategy &strategy) const {
  // Recomputed inputs stay on the device, so they would undo the offloading of saved ones.
  const bool chooses = trains && !strategy.offload.activations && strategy.mesh.pipeline == 1 &&
                       isOpen(keys::memory::recomputeLayers) &&
                       (choosesRecomputation() || strategy.recompute == Full);
  return chooses ? mostRecomputedLayers(lowering.workload.trainedLayers) : 0;
}

bool SearchSpace::choosesKeeping() const {
  // The CPU redoes an op while its row is in the cache, which is quicker than reading it back.
  return trains && isOpen(keys::compiler::rematerialize) && target.backend() == Backend::Cuda &&
         target.budget;
}

std::vector<Offloads> SearchSpace::offloads() const {
  if (target.backend() == Backend::Cpu)
    return {{}};
  if (!isOpen(keys::memory::offload))
    return {statedOffloads(config)};
  if (!target.hostBudget || !target.budget)
    return {{}};
  if (!trains)
    return {{}, {.parameters = true}};
  return {{},
          {.optimizer = true},
          {.activations = true},
          {.optimizer = true, .parameters = true},
          {.optimizer = true, .activations = true},
          {.optimizer = true, .parameters = true, .activations = true},
          {.parameters = true},
          {.parameters = true, .activations = true}};
}

std::vector<Strategy> SearchSpace::families(Offloads offload) const {
  Strategy family{.offload = offload};
  if (!isOpen(keys::memory::tileSize) && !config.is(keys::memory::tileSize, "off"))
    family.tileBytes = config[keys::memory::tileSize];
  family.recompute = config.is(keys::memory::recompute, "full")        ? Full
                     : config.is(keys::memory::recompute, "selective") ? Selective
                                                                       : None;
  if (!isOpen(keys::memory::recomputeBytes))
    family.recomputeBytes = config[keys::memory::recomputeBytes];
  if (!isOpen(keys::memory::recomputeLayers))
    family.recomputeLayers = config[keys::memory::recomputeLayers];
  family.keepsAll =
      !isOpen(keys::compiler::rematerialize) && !config[keys::compiler::rematerialize];
  if (!isOpen(keys::train::microBatch))
    family.microBatch = config[keys::train::microBatch];

  std::vector<Strategy> all;
  for (const Mesh &mesh : meshes) {
    family.mesh = mesh;
    family = withSchedule(family, 1, false);
    // Even with one data rank, the stage decides whether gradients are offloaded with the
    // optimizer.
    for (family.zero = 0; family.zero <= 3; ++family.zero)
      if (isOpen(keys::parallel::zero) ? mesh.size(Axes::Replicas) > 1 || family.zero == 0 ||
                                             (family.zero == 2 && offload.optimizer)
                                       : family.zero == config[keys::parallel::zero])
        all.push_back(family);
  }
  return all;
}

Strategy SearchSpace::roomiest(const Strategy &family, int64_t room) const {
  const Start &start = target.backend() == Backend::Cpu ? cpuStart : cudaStart;
  const int64_t tokens =
      std::min(start.chunkBytes, room / 4) / lowering.logitBytesPerToken(family.mesh.tensor);
  int64_t microBatch = start.tokens * family.mesh.context / sequence;
  // A pipeline idles less with more micro-batches.
  if (const int stages = family.mesh.pipeline; stages > 1)
    microBatch = std::min(microBatch, config[keys::train::globalBatch] / family.mesh.dataRanks() /
                                          (8 * stages));
  return withChunk(withMicroBatch(withSchedule(family, 1, true), microBatch, -1),
                   powerOfTwoUpTo(tokens));
}

Strategy SearchSpace::leanest(const Strategy &family) const {
  const Strategy small = withChunk(withMicroBatch(family, 1, -1), 0);
  return choosesRecomputation() ? recomputing(small, Full) : small;
}

Strategy SearchSpace::withMicroBatch(const Strategy &strategy, int64_t wanted, int64_t step) const {
  if (!isOpen(keys::train::microBatch))
    return strategy;
  const int64_t share = config[keys::train::globalBatch] / strategy.mesh.dataRanks();
  int64_t most = share;
  if (!isOpen(keys::memory::lossChunk) && !config.is(keys::memory::lossChunk, "off"))
    most = std::clamp<int64_t>(maxFixedChunks * config[keys::memory::lossChunk] *
                                   strategy.mesh.context / sequence,
                               1, share);
  if (step < 0)
    wanted = std::clamp<int64_t>(wanted, 1, most);
  while (wanted <= most && share % wanted)
    wanted += step;
  if (wanted > most)
    return strategy;
  Strategy resized = strategy;
  resized.microBatch = wanted;
  return withChunk(resized, strategy.lossChunk);
}

Strategy SearchSpace::withChunk(Strategy strategy, int64_t chunk) const {
  const int64_t tokens = strategy.microBatch * sequence / strategy.mesh.context;
  // On the CPU, larger chunks measured no faster than these, whatever the cost model says.
  if (target.backend() == Backend::Cpu)
    chunk = std::min(chunk, powerOfTwoUpTo(cpuStart.chunkBytes /
                                           lowering.logitBytesPerToken(strategy.mesh.tensor)));
  if (isOpen(keys::memory::lossChunk))
    chunk = std::max({chunk, smallestChunk, ceilDiv(tokens, maxChunks)});
  else
    chunk = config.is(keys::memory::lossChunk, "off") ? 0 : config[keys::memory::lossChunk];
  strategy.lossChunk = std::min(chunk, tokens);
  return strategy;
}

Strategy SearchSpace::withSchedule(Strategy strategy, int interleave, bool defers) const {
  // A graph's layers may share parameters, which the chunks of one stage cannot.
  constexpr int64_t mostChunks = 8;
  const int64_t stages = strategy.mesh.pipeline;
  const int64_t most = config.has(keys::model::graph) || !trains
                           ? 1
                           : std::min(mostChunks, lowering.workload.layers / stages);
  strategy.interleave =
      static_cast<int>(stages == 1 ? 1
                       : isOpen(keys::parallel::interleave)
                           ? std::clamp<int64_t>(interleave, 1, std::max<int64_t>(most, 1))
                           : config[keys::parallel::interleave]);
  strategy.defers =
      stages > 1 && trains &&
      (isOpen(keys::parallel::deferWeightGradients) ? defers
                                                    : config[keys::parallel::deferWeightGradients]);
  return strategy;
}

Strategy SearchSpace::recomputing(Strategy strategy, Strategy::Recompute mode,
                                  int64_t bytes) const {
  if (!isOpen(keys::memory::recompute) && mode != Selective) {
    bytes = mode == Full ? int64_t{1} << 62 : 0;
    mode = Selective;
  }
  strategy.recompute = mode;
  strategy.recomputeBytes = bytes;
  return strategy;
}

} // namespace gptc
