// What a run keeps of the model that it started from, so that an export can hand it on.
#pragma once

#include "support/config/Config.h"
#include "support/text/Tokenizer.h"

#include <functional>

namespace gptc {

// These throw `InputError` and `RunError`.

/// Copies into the run all of `model.from` that training leaves as it is: its licence, its card,
/// its settings, and its tokenizer's files unless the run has another.
void keepSourceFiles(const Config &config, const std::optional<Tokenizer> &tokenizer,
                     const std::filesystem::path &run);

/// Between runs and checkpoints.
void copySourceFiles(const std::filesystem::path &from, const std::filesystem::path &to);

/// Copies the files of the folder `from` that are neither hidden, nor weights, nor a trainer's
/// state, and whose names are `wanted`. Of its folders, only that of the chat templates goes along.
void copyModelFiles(const std::filesystem::path &from, const std::filesystem::path &to,
                    const std::function<bool(const std::string &)> &wanted);

} // namespace gptc
