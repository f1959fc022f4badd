// The per-token inputs that a program can receive for a sample. A graph requests them by name.
#pragma once

#include "support/contract/Manifest.h"

#include <optional>
#include <span>

namespace gptc {

/// What a sample's inputs are made from.
struct Sample {
  std::span<const int32_t> window;     ///< The T tokens, and the one that follows them.
  std::optional<int32_t> ignoredToken; ///< `data.ignore_token`
};

struct BatchInput {
  const char *name;
  int32_t padding; ///< Fills the rows of a micro-batch that hold no sample.
  /// Writes the sample's T values. Allocates nothing.
  void (*fill)(const Sample &sample, std::span<int32_t> row);
};

std::span<const BatchInput> batchInputs();
/// Null if there is none of that name.
const BatchInput *findBatchInput(std::string_view name);

/// A state of the program, and the batch input that fills it.
struct BoundInput {
  const BatchInput *input;
  const StateInfo *state;
};

/// The states whose names start with `prefix`: `states::batchPrefix` or `states::promptPrefix`.
std::vector<BoundInput> bindInputs(const Manifest &manifest, std::string_view prefix);

} // namespace gptc
