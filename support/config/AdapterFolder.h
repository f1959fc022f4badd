// Reads a LoRA adapter's folder as PEFT does. Any option that would change results is either
// honoured or refused with an error that names it.
#pragma once

#include "support/config/ConfigLayers.h"
#include "support/tensors/TensorFiles.h"

#include <nlohmann/json.hpp>

namespace gptc {

/// Failures throw `InputError`.
class AdapterFolder {
public:
  static constexpr const char *configName = "adapter_config.json",
                              *weightsName = "adapter_model.safetensors";
  /// What PEFT puts before a model's own name for a tensor.
  static constexpr std::string_view prefix = "base_model.model.";

  static bool isOne(const std::filesystem::path &folder);
  explicit AdapterFolder(const std::filesystem::path &folder);

  /// The `lora` keys, and the `model` keys that the adapter's whole tensors decide.
  Layer keys() const;
  /// The folder or the hub name of the base model. `option` is what names another.
  std::string base(std::string_view option) const;
  double scale() const;

  /// The adapters, and the tensors that replace the base's, without `prefix`.
  const TensorFiles &tensors() const { return files; }
  /// Whether `modules_to_save` names the tensor's module, or one that contains it.
  bool saves(const std::string &tensor) const;
  /// Whether PEFT would give a model with tied embeddings a head of its own.
  bool untiesHead() const;

private:
  [[noreturn]] void refuse(const std::string &problem) const;
  void checkOptions() const;
  void readTensors();
  std::vector<std::string> namesIn(const char *option) const;
  std::vector<std::string> targets() const;

  std::filesystem::path file;
  nlohmann::json config;
  std::vector<std::string> modulesToSave;
  TensorFiles files;
  std::vector<std::string> adaptedModules, wholeTensors;
};

} // namespace gptc
