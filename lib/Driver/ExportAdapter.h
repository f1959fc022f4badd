// Writes a LoRA run's adapters as PEFT saves them.
#pragma once

#include "support/weights/SavedModel.h"

#include <nlohmann/json.hpp>

namespace gptc {

class AdapterExport {
public:
  /// `config` is the run's. Throws `InputError` if PEFT's folder cannot hold what the run trained.
  AdapterExport(const SavedModel &model, const Config &config);

  /// Writes adapter_config.json and the weights. Throws `InputError` for a value that `type` cannot
  /// hold.
  void write(const std::filesystem::path &folder, ElementType type) const;
  /// What to do to the base model before PEFT loads the adapter onto it.
  std::vector<std::string> notes() const;

private:
  void stateScale();
  void chooseTargets();
  void chooseWholeTensors();
  void nameBase();

  const SavedModel &model;
  const Config &config;
  Base base;
  TensorFiles weights;
  std::map<std::string, std::string> sources; ///< Each exported tensor's name in `weights`.
  nlohmann::json settings;
};

} // namespace gptc
