// Generates text from a saved model.
#pragma once

#include "runtime/train/Executor.h"
#include "support/config/Config.h"
#include "support/run/Requests.h"

#include <cstdio>

namespace gptc {

/// Draws from softmax(logits / temperature), given a number that is uniform on [0, 1).
int32_t drawToken(std::span<const float> logits, double temperature, double uniformDraw);

/// Sets all but the `k` largest logits to -inf. Ties keep the lowest ids.
void keepLargest(std::span<float> logits, int64_t k);

/// Prints the prompt, then each token as it is generated, then a newline. Every rank calls this.
/// Throws `InputError` and `RunError`.
void sample(Executor &executor, const Config &config, const SampleRequest &request,
            std::FILE *output);

} // namespace gptc
