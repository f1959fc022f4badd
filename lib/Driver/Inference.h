// `gptc sample` and `gptc eval`.
#pragma once

#include <span>
#include <string>

namespace gptc {

// Both become the compiled program, or throw.
int runSample(std::span<const std::string> words);
int runEval(std::span<const std::string> words);

} // namespace gptc
