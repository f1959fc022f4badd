// Reads a model's folder as transformers' `from_pretrained` does. What would change a result is
// honoured, or refused by name. The tokenizer's counterpart is support/text/bpe/Companions.h.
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

  /// Takes a folder, or a config.json, which stands for a model without weights.
  explicit ModelFolder(const std::filesystem::path &path);

  /// The `model.*` keys. Those that transformers would pass over are left out.
  Layer keys() const;
  /// The other keys of config.json, which only an export needs.
  nlohmann::json otherKeys() const;

  /// A safetensors file, or an index of such files.
  std::filesystem::path weights() const;
  /// Under the names that the families give them, however transformers saved them.
  TensorFiles tensors() const;
  /// Whether config.json ties the head to the embedding, but the files hold another head.
  bool hidesHead() const;

private:
  const FamilyKeys &family() const;
  bool isTied() const;
  /// None if they cannot be read, which only matters to those who need them.
  std::optional<TensorFiles> tensorsIfAny() const;

  std::filesystem::path folder, file;
  nlohmann::json config;
};

/// Whether the files hold a head besides the embedding, with other values.
bool hasOwnHead(const TensorFiles &files);

} // namespace gptc
