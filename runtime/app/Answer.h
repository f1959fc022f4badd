// The model's side of `gptc chat`. python/gptc_compiler/chat.py is the other, and has the protocol.
#pragma once

#include "runtime/train/Executor.h"
#include "support/run/Requests.h"

#include <cstdio>

namespace gptc {

/// Answers each line of token ids on standard input, until that ends. Every rank calls this. Throws
/// `InputError` and `RunError`.
void answerPrompts(Executor &executor, const Config &config, const ChatRequest &request,
                   std::FILE *output);

} // namespace gptc
