// Measures a saved model's loss on some data.
#pragma once

#include "runtime/train/Executor.h"
#include "support/config/Config.h"
#include "support/run/Requests.h"

#include <cstdio>

namespace gptc {

/// Prints the loss and the perplexity. Every rank calls this. Throws `InputError` and `RunError`.
void evaluateModel(Executor &executor, const Config &config, const EvalRequest &request,
                   std::FILE *output);

} // namespace gptc
