// The files that a run leaves in its folder.
#pragma once

#include "support/Config.h"
#include "support/text/Tokenizer.h"

#include <filesystem>
#include <optional>

namespace gptc {

namespace runFiles {
inline constexpr const char *config = "run.json"; ///< `Config::toJson`
inline constexpr const char *plan = "plan.json";  ///< `Manifest::plan`
inline constexpr const char *metrics = "metrics.jsonl";
inline constexpr const char *weights = "model.safetensors"; ///< Only a finished run has it.
/// Stands for `weights` in a model that was saved in several files.
inline constexpr const char *weightsIndex = "model.safetensors.index.json";
inline constexpr const char *tokenizer = "vocabulary.json"; ///< For `char` and `byte`.
inline constexpr const char *tokenizerFolder = "tokenizer"; ///< For any other.
inline constexpr const char *choices = "algorithms.json";   ///< `KernelChoices`, under CUDA.
inline constexpr const char *checkpoints = "checkpoints";
inline constexpr const char *generation = "generation_config.json"; ///< `model.from`'s.
inline constexpr const char *source = "source_model";               ///< `model.from`'s other files.
inline constexpr const char *lock = ".lock";
inline constexpr const char *all[] = {
    config,  plan,        metrics,    weights, tokenizer, tokenizerFolder,
    choices, checkpoints, generation, source,  lock};
} // namespace runFiles

/// Whether a run gives this name to a file or folder of its own, or to one that it has set aside.
bool isRunFile(const std::string &name);

/// The configuration that a run or a checkpoint was trained with. Throws `InputError`.
Config loadRunConfig(const std::filesystem::path &folder);

/// The key of the final weights' metadata that holds their step.
inline constexpr const char *finishedStepKey = "step";
/// None unless `run` has final weights whose header is whole.
std::optional<int64_t> finishedStep(const std::filesystem::path &run);

/// Writes what a run and each of its checkpoints hold besides tensors. Throws `RunError`.
void describeRun(const std::filesystem::path &folder, const Config &config,
                 const std::optional<Tokenizer> &tokenizer);

} // namespace gptc
