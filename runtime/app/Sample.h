// Generates text from a saved model.
#pragma once

#include "runtime/train/Executor.h"
#include "support/config/Config.h"
#include "support/run/Requests.h"

#include <cstdio>

namespace gptc {

/// Prints the prompt, then each token as it is generated, then a newline. Every rank calls this.
/// Throws `InputError` and `RunError`.
void sample(Executor &executor, const Config &config, const SampleRequest &request,
            std::FILE *output);

} // namespace gptc
