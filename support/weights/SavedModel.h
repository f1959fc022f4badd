// Weights that a user names: a run, one of its checkpoints, or a Hugging Face folder.
#pragma once

#include "support/config/Config.h"
#include "support/tensors/TensorFiles.h"
#include "support/text/VocabularyStamp.h"

namespace gptc {

struct SavedModel {
  /// Holds the configuration and the tokenizer, if there is one.
  std::filesystem::path folder;
  /// A safetensors file, an index of such files, or a checkpoint's folder.
  std::filesystem::path weights;
  bool isHuggingFace = false;

  /// `choice` is "last", "best" or a step. A run's last weights are its final ones, or else those
  /// of its newest whole checkpoint. They are verified. Throws
  /// `InputError`.
  static SavedModel find(const std::filesystem::path &source, const std::string &choice = "last");
  /// The last weights, or those of a bare safetensors file.
  static SavedModel toStartFrom(const std::filesystem::path &source);
  /// Of those. A finished run's is that of its one file, which outlasts its checkpoints.
  static std::string fingerprintOf(const std::filesystem::path &source);

  /// Whether gptc trained it, so that `loadRunConfig` reads its folder.
  bool isFromRun() const;
  // These throw `InputError`.
  TensorFiles tensors() const;
  /// That of the token files of a run that had no tokenizer.
  std::optional<VocabularyStamp> vocabulary() const;
};

/// Whether `model.from` stands for weights, and not only for a configuration.
bool loadsWeights(const Config &config);
/// Those weights. Throws `InputError` if its folder has none, or if they are not whole.
std::optional<TensorFiles> initialWeights(const Config &config);

} // namespace gptc
