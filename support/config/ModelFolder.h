// Reads a model's folder as transformers' `from_pretrained` does. Any setting that would change
// results is either honoured or refused with an error that names it. The counterpart for tokenizers
// is support/text/bpe/Companions.h.
#pragma once

#include "support/base/Json.h"
#include "support/config/ConfigLayers.h"
#include "support/tensors/TensorFiles.h"

#include <nlohmann/json.hpp>

namespace gptc {

/// Failures throw `InputError`.
class ModelFolder {
public:
  static constexpr const char *configName = "config.json", *headName = "lm_head.weight";
  /// Stands in for config.json in the export of a `model.graph`.
  static constexpr const char *graphName = "model.mlir";
  /// The section of config.json that holds the text model of a larger one.
  static constexpr const char *textPartKey = "text_config";

  /// Takes a folder, or a config.json, which stands for a model without weights.
  explicit ModelFolder(const std::filesystem::path &path);

  /// The `model.*` keys, without those that transformers would ignore.
  Layer keys() const;
  /// The keys of config.json that the family does not use. Only an export needs them.
  nlohmann::json otherKeys() const;

  /// The path of the weights: a safetensors file, or an index of such files.
  std::filesystem::path weights() const;
  /// The weights, under the names that gptc's families use, whichever way transformers saved them.
  TensorFiles tensors() const;
  /// The tensors that are no part of the text model, such as a vision encoder's.
  TensorFiles otherTensors() const;
  /// Whether config.json ties the head to the embedding, but the weights hold a different head.
  bool hidesHead() const;

private:
  const FamilyKeys &family() const;
  /// Null if gptc has no such family. A graph can still load the weights.
  const FamilyKeys *familyIfKnown() const;
  TensorFiles allTensors() const;
  bool isOtherTensor(const std::string &name) const;
  bool isTied() const;
  /// Like `tensors`, but returns nullopt if the weights are absent or unreadable. Callers that need
  /// the weights report that error later.
  std::optional<TensorFiles> tensorsIfAny() const;

  std::filesystem::path folder, file;
  /// If the file has a text part, `config` has that part's keys, and `outer` the others.
  nlohmann::json config, outer;
};

/// Whether a family calls its token embedding so.
bool isEmbeddingName(std::string_view tensor);
std::optional<std::string> findEmbedding(const TensorFiles &files);
/// Whether the files hold both an embedding and a head, and the two differ.
bool hasOwnHead(const TensorFiles &files);

} // namespace gptc
