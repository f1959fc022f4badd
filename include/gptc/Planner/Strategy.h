// The choices that change a run's speed and memory, but not its training.
#pragma once

#include "gptc/Transforms/Passes.h"
#include "support/config/Config.h"

namespace gptc {

struct Strategy {
  enum class Recompute { None, Selective, Full };

  Mesh mesh = {};
  int zero = 0;
  Offloads offload = {};
  int64_t microBatch = 1;
  int64_t lossChunk = 0; ///< Tokens per loss chunk; 0 keeps the logits whole.
  int64_t tileBytes = 0; ///< 0 is off.
  Recompute recompute = Recompute::None;
  int64_t recomputeBytes = 0;  ///< The bytes that selective recomputation must free.
  int64_t recomputeLayers = 0; ///< The layers whose inputs are recomputed too.
  bool keepsAll = false;       ///< Disables rematerializing norms, activations and rotations.
  int interleave = 1;          ///< The chunks of each stage.
  bool defers = false;         ///< A stage puts its weights' gradients off.

  auto operator<=>(const Strategy &) const = default;

  int64_t microBatches(const Config &config) const {
    return config[keys::train::globalBatch] / mesh.dataRanks() / microBatch;
  }
  /// About how many chunks' activations a stage holds at once; 1 without a pipeline.
  int64_t expectedSlots(const Config &config) const;

  const char *recomputeWord() const;
  std::vector<std::string> offloadWords() const;
  /// "micro-batch 4, ZeRO 3, full recomputation, loss chunk 2,048"
  std::string describe() const;
  /// Fills in each of `strategyKeys` that is `auto`.
  void settle(Config &config) const;
};

/// The keys that the search fills in. Each key comes before the keys that depend on it.
inline constexpr KeyName strategyKeys[] = {keys::train::microBatch,
                                           keys::memory::lossChunk,
                                           keys::memory::recompute,
                                           keys::memory::recomputeBytes,
                                           keys::memory::recomputeLayers,
                                           keys::parallel::zero,
                                           keys::parallel::tensor,
                                           keys::memory::offload,
                                           keys::memory::tileSize,
                                           keys::compiler::rematerialize,
                                           keys::parallel::context,
                                           keys::parallel::expert,
                                           keys::parallel::pipeline,
                                           keys::parallel::interleave,
                                           keys::parallel::deferWeightGradients};

/// `memory.offload`, which must not be `auto`.
Offloads statedOffloads(const Config &config);

} // namespace gptc
