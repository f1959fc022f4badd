// Generates text from a finished run.
#pragma once

#include "runtime/train/Executor.h"

#include <cstdio>
#include <filesystem>

namespace gptc {

struct SampleRequest {
  std::filesystem::path run;
  std::string prompt; ///< Token ids with spaces between them, if the run has no tokenizer.
  int64_t tokens = 256;
  double temperature = 0.8; ///< 0 is greedy.
};

/// Draws from softmax(logits / temperature), given a number that is uniform on [0, 1).
int32_t drawToken(std::span<const float> logits, double temperature, double uniformDraw);

/// Prints the prompt, its continuation as that is made, and a newline.
/// Every rank calls this. Throws `InputError` and `RunError`.
void sample(Executor &executor, const SampleRequest &request, std::FILE *output);

} // namespace gptc
