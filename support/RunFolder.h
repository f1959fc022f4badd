// The files that a run leaves in its folder.
#pragma once

#include "support/Config.h"
#include "support/text/Tokenizer.h"

#include <filesystem>
#include <optional>

namespace gptc {

namespace runFiles {
inline constexpr const char *config = "run.json"; ///< `Config::toJson`
inline constexpr const char *metrics = "metrics.jsonl";
inline constexpr const char *weights = "model.safetensors"; ///< Only a finished run has it.
inline constexpr const char *tokenizer = "vocabulary.json"; ///< Absent if the run had none.
inline constexpr const char *tuning = "algorithms.json";    ///< Only with `cuda.tune`.
} // namespace runFiles

/// The configuration that `run` was trained with. Throws `InputError` if it is not a run's folder.
Config loadRunConfig(const std::filesystem::path &run);

/// The final weights' file. Throws `InputError` if the run has not finished.
std::filesystem::path runWeights(const std::filesystem::path &run);

std::optional<Tokenizer> loadRunTokenizer(const std::filesystem::path &run);
void saveRunTokenizer(const std::filesystem::path &run, const Tokenizer &tokenizer);

} // namespace gptc
