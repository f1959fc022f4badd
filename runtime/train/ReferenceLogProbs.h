// Each preference pair's log-probabilities under the model that a run started from. They are kept
// with the run, so that no second model is in memory.
#pragma once

#include "runtime/job/Job.h"

#include <array>
#include <filesystem>
#include <unordered_map>

namespace gptc {

struct ReferenceLogProbs {
  /// Every rank calls this, and gets what rank 0 reads. A missing or damaged file gives no pairs.
  void load(Job &job, const std::filesystem::path &file);
  /// Writes records of 16 bytes, one for `origin` and one for each pair, and then their CRC-32C.
  /// Throws `RunError`.
  void save(const std::filesystem::path &file) const;

  /// A digest of the configuration and inputs. A run with no checkpoint discards the pairs if its
  /// own differs.
  uint64_t origin = 0;
  /// The chosen and the rejected answer's, by the `Digest` of the pair's tokens and targets.
  std::unordered_map<uint64_t, std::array<float, 2>> byPair;
};

} // namespace gptc
