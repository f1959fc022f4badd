// Weights that a user names: a run, one of its checkpoints, or a Hugging Face folder.
#pragma once

#include "support/weights/TensorFiles.h"

namespace gptc {

struct SavedModel {
  /// Holds the configuration and the tokenizer, if there is one.
  std::filesystem::path folder;
  /// A safetensors file, an index of such files, or a checkpoint's folder.
  std::filesystem::path weights;

  /// `choice` is "last", "best" or a step. A run's last weights are its final ones, or else those
  /// of its newest whole checkpoint. They are verified if a checkpoint holds them. Throws
  /// `InputError`.
  static SavedModel find(const std::filesystem::path &source, const std::string &choice = "last");
  /// The last weights, but a finished run's always from the one file, whose fingerprint outlasts
  /// its checkpoints.
  static SavedModel toStartFrom(const std::filesystem::path &source);

  /// Whether gptc trained it, so that `loadRunConfig` reads its folder.
  bool isFromRun() const;
  /// Throws `InputError`.
  TensorFiles tensors() const;
};

} // namespace gptc
