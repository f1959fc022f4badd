// The choices that change a run's speed and memory, but not its training.
#pragma once

#include "gptc/Transforms/Passes.h"
#include "support/config/Config.h"

namespace gptc {

struct Strategy {
  enum class Recompute { None, Selective, Full };

  int tensor = 1, zero = 0;
  Offloads offload = {};
  int64_t microBatch = 1;
  int64_t lossChunk = 0; ///< Tokens per loss chunk; 0 keeps the logits whole.
  int64_t tileBytes = 0; ///< 0 is off.
  Recompute recompute = Recompute::None;
  int64_t recomputeBytes = 0;  ///< The bytes that selective recomputation must free.
  int64_t recomputeLayers = 0; ///< The layers whose inputs are recomputed too.
  bool keepsAll = false;       ///< Disables rematerializing norms, activations and rotations.

  auto operator<=>(const Strategy &) const = default;

  const char *recomputeWord() const;
  std::vector<std::string> offloadWords() const;
  /// "micro-batch 4, ZeRO 3, full recomputation, loss chunk 2,048"
  std::string describe(int64_t devices) const;
  /// Fills in each of `strategyKeys` that is `auto`.
  void settle(Config &config) const;
};

/// The keys that the search fills in. Each key comes before the keys that depend on it.
inline constexpr KeyName strategyKeys[] = {
    keys::train::microBatch,      keys::memory::lossChunk,       keys::memory::recompute,
    keys::memory::recomputeBytes, keys::memory::recomputeLayers, keys::parallel::zero,
    keys::parallel::tensor,       keys::memory::offload,         keys::memory::tileSize,
    keys::compiler::rematerialize};

/// `memory.offload`, which must not be `auto`.
Offloads statedOffloads(const Config &config);

} // namespace gptc
