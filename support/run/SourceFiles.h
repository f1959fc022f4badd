// The files that a run keeps from the model that it started from, so that exports can include them.
#pragma once

#include "support/config/Config.h"
#include "support/data/Dataset.h"
#include "support/text/Tokenizer.h"

#include <functional>

namespace gptc {

// All functions in this header throw `InputError` and `RunError`.

/// Copies into the run the files of `model.from` that training does not change: its licence, model
/// card and settings, and its tokenizer's files unless the run uses another tokenizer.
void keepSourceFiles(const Config &config, const std::optional<Tokenizer> &tokenizer,
                     const std::filesystem::path &run);

/// Makes the run's model use the template that rendered its conversations, and stop where their
/// turns end.
void keepChatSettings(const Config &config, const ConversationNotes &notes,
                      const std::filesystem::path &run);

/// Copies the files that `keepSourceFiles` saved from one run or checkpoint folder to another.
void copySourceFiles(const std::filesystem::path &from, const std::filesystem::path &to);

/// Copies the files in `from` whose names are `wanted`, except hidden files, weights and trainer
/// state. The only subfolder that is copied is the one with the chat templates.
void copyModelFiles(const std::filesystem::path &from, const std::filesystem::path &to,
                    const std::function<bool(const std::string &)> &wanted);

} // namespace gptc
