// `gptc sample` and `gptc eval`.
#pragma once

#include <span>
#include <string>

namespace gptc {

// Both commands replace this process with the compiled program, or throw.
int runSample(std::span<const std::string> words);
int runEval(std::span<const std::string> words);

} // namespace gptc
