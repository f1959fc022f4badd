// Computes a model's logits for the token that follows a context.
#pragma once

#include "runtime/train/Executor.h"

namespace gptc {

/// Every rank has a `Generator`, and makes the same calls on it.
class Generator {
public:
  /// The entry points that it runs. A program has either the first or the other two.
  static std::vector<Entry> entries() { return {Entry::Logits, Entry::Prefill, Entry::Decode}; }

  /// Prepares the kernels, and warns if the program has no key-value cache. Load the weights
  /// afterwards, and do not change them between calls.
  explicit Generator(Executor &executor);

  /// The model sees the last `train.seq_len` tokens of `context`, which is not empty, as one
  /// document. Only the tokens after the longest prefix that the cache holds are computed. The
  /// result may be changed, is valid until the next call, and may be longer than the vocabulary.
  std::span<float> logitsAfter(std::span<const int32_t> context);

private:
  void recompute(std::span<const int32_t> window);
  void extendCache(std::span<const int32_t> window);
  void runAt(Entry entry, int64_t first, int64_t count = 1);
  void warn(const std::string &text) const;

  Executor &executor;
  const int64_t sequence;
  const StateInfo &position, &nextLogits;
  /// Both are null without a cache.
  const StateInfo *const prefillTokens, *const decodeToken;
  const StateInfo *const newTokens; ///< Null unless a cache is a recurrent state.
  const int64_t capacity;           ///< The positions that the shortest cache holds.
  int64_t written = 0; ///< The end of the positions stored since position 0, with any padding.
  std::vector<int32_t> cached; ///< The tokens whose keys and values the cache holds.
  std::vector<int32_t> chunk;
  std::vector<float> logits;
  bool hasSlid = false, hasRestarted = false;
};

} // namespace gptc
