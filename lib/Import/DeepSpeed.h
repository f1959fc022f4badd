// DeepSpeed's JSON file, alone or beside Megatron's flags.
#pragma once

#include "Source.h"

#include <filesystem>

namespace gptc {

/// A size is 0 if it is not known.
struct BatchSizes {
  int64_t global = 0, micro = 0, accumulation = 0;
};

class DeepSpeedFile {
public:
  DeepSpeedFile(const std::filesystem::path &file, Translation &out);
  /// From an object that another trainer's file holds.
  DeepSpeedFile(Translation &out, const nlohmann::json &object);

  /// Solves global = micro × accumulation × data ranks. `outside` holds the training script's
  /// values.
  BatchSizes batch(const BatchSizes &outside, int64_t ranksPerCopy, const std::string &why);
  /// Translates ZeRO, offloading, precision and clipping. The last two override earlier settings.
  void engine();
  void optimizerAndSchedule();
  /// Ignores the file's optimizer and scheduler, for a script that supplies its own.
  void passOverOptimizer();
  /// Translates only ZeRO and offloading. transformers' Trainer fills in the rest from its own
  /// settings, and stops if the file contradicts them.
  void besideTrainer();
  void finish();

  Source source;

private:
  using Json = nlohmann::json;

  bool isAuto(const std::string &name);
  /// The setting `name`, or `usual` if it is absent. For "auto", the value that `--set` gives
  /// `key`.
  double number(const std::string &name, const std::string &key, double usual, const Json &trainer);
  /// Demands `--set` for `key`. `trainer` is the default of transformers' Trainer, or null.
  void demandAuto(const std::string &name, const std::string &key, const Json &trainer);
  void zero();
  void precision();
  void schedule();

  Translation &out;
  double rate = 0; ///< The learning rate; 0 until the file gives one.
};

} // namespace gptc
