// Reads and writes what a run's folder holds besides its checkpoints.
#pragma once

#include "support/config/Config.h"
#include "support/contract/RunFiles.h"
#include "support/text/Tokenizer.h"

#include <filesystem>
#include <optional>

namespace gptc {

/// Whether a run uses this name for one of its files or folders, including those it has set aside.
bool isRunFile(const std::string &name);

/// The configuration that a run or a checkpoint was trained with. Throws `InputError`.
Config loadRunConfig(const std::filesystem::path &folder);

/// The key of the final weights' metadata that holds their step.
inline constexpr const char *finishedStepKey = "step";
/// The step of the run's final weights. Nullopt if they are missing or their header is damaged.
std::optional<int64_t> finishedStep(const std::filesystem::path &run);

/// Writes what a run and each of its checkpoints hold besides tensors. Throws `RunError`.
void describeRun(const std::filesystem::path &folder, const Config &config,
                 const std::optional<Tokenizer> &tokenizer);

} // namespace gptc
