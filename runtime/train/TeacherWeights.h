// The weights of `distill.teacher`, which no checkpoint holds. Failures throw `InputError`.
#pragma once

#include "runtime/train/Executor.h"
#include "support/config/Config.h"
#include "support/text/Tokenizer.h"

namespace gptc {

/// Does nothing without a teacher. It must follow each `initializeState`, which clears them.
void loadTeacher(Executor &executor, const Config &config);

/// Refuses a teacher whose tokenizer gives the ids other meanings than the run's.
void requireSameTokens(const Config &config, const std::optional<Tokenizer> &tokenizer);

} // namespace gptc
