// DeepSpeed's JSON file, alone or beside Megatron's flags.
#pragma once

#include "Source.h"

#include <filesystem>

namespace gptc {

/// 0 where it is not known.
struct BatchSizes {
  int64_t global = 0, micro = 0, accumulation = 0;
};

class DeepSpeedFile {
public:
  DeepSpeedFile(const std::filesystem::path &file, Translation &out);

  /// Solves the batch identity. `outside` is what the training script says.
  BatchSizes batch(const BatchSizes &outside, int64_t ranksPerCopy, const std::string &why);
  /// ZeRO, offloading, precision and clipping. The last two override what was set before.
  void engine();
  void optimizerAndSchedule();
  /// For a script that brings its own.
  void passOverOptimizer();
  void finish();

  Source source;

private:
  using Json = nlohmann::json;

  bool isAuto(const std::string &name);
  /// A setting, or `usual` without it. For "auto" it is what `--set` gives `key`.
  double number(const std::string &name, const std::string &key, double usual, const Json &trainer);
  /// Demands `--set` for `key`. `trainer` is the default of transformers' Trainer, or null.
  void demandAuto(const std::string &name, const std::string &key, const Json &trainer);
  void zero();
  void precision();
  void schedule();

  Translation &out;
  double rate = 0; ///< 0 until the file gives one.
};

} // namespace gptc
