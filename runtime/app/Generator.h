// Computes a model's logits for the token that follows a context.
#pragma once

#include "runtime/train/Executor.h"
#include "support/contract/BatchInputs.h"

namespace gptc {

/// Every rank has a `Generator`, and makes the same calls on it.
class Generator {
public:
  /// The entry points that it runs.
  static std::vector<Entry> entries() { return {Entry::Logits}; }

  /// Prepares the kernels. Load the weights afterwards.
  explicit Generator(Executor &executor);

  /// The model sees the last `train.seq_len` tokens of `context`, which is not empty. The result
  /// may be changed, is valid until the next call, and may be longer than the vocabulary.
  std::span<float> logitsAfter(std::span<const int32_t> context);

private:
  Executor &executor;
  const std::vector<BoundInput> inputs;
  const StateInfo &position, &nextLogits;
  Sample sample;
  std::vector<float> logits;
};

} // namespace gptc
