// Weights that a user names: a run, one of its checkpoints, or a Hugging Face folder.
#pragma once

#include "support/config/Config.h"
#include "support/text/VocabularyStamp.h"
#include "support/weights/FindBase.h"

namespace gptc {

struct SavedModel {
  /// The folder with the configuration and, if there is one, the tokenizer.
  std::filesystem::path folder;
  /// A safetensors file, an index of such files, or a checkpoint's folder.
  std::filesystem::path weights;
  bool isHuggingFace = false;
  /// Where the user says that the base model of a run is. Empty if it is to be looked for.
  std::filesystem::path namedBase = {};
  /// The folder of a PEFT adapter for this model, or empty. The methods below leave it out.
  std::filesystem::path adapter = {};

  /// Finds and verifies the weights. `choice` is "last", "best" or a step. A run's last weights are
  /// its final weights, or else those of its newest intact checkpoint. Throws `InputError`.
  static SavedModel find(const std::filesystem::path &source, const std::string &choice = "last");
  /// Like `find` with "last", but also accepts a bare safetensors file.
  static SavedModel toStartFrom(const std::filesystem::path &source);
  /// The fingerprint of the weights that `toStartFrom` finds. For a finished run it is that of the
  /// final weights file, which outlives the checkpoints.
  static std::string fingerprintOf(const std::filesystem::path &source);

  /// Whether gptc trained the model, so that `loadRunConfig` can read its folder.
  bool isFromRun() const;
  /// The record of the base model, if the saved weights are not whole. Throws `InputError`, as do
  /// the four methods below.
  std::optional<Base> base() const;
  /// There must be a `base`.
  FoundBase findBase() const;
  /// Opens the weights of a model that stands alone: any adapters of a run are merged.
  TensorFiles tensors() const;
  /// Opens the weights as a run's program held them, with its adapters apart.
  TensorFiles unmergedTensors() const;
  /// Opens only what `weights` itself holds.
  TensorFiles storedTensors() const;
  /// The stamp of the token files of a run that had no tokenizer. Throws `InputError`.
  std::optional<VocabularyStamp> vocabulary() const;
};

/// Whether `model.from` names weights, rather than only a configuration.
bool loadsWeights(const Config &config);
/// The weights that `model.from` names, if it names any. Throws `InputError` if its folder has no
/// weights, or if they are damaged.
std::optional<TensorFiles> initialWeights(const Config &config);

} // namespace gptc
