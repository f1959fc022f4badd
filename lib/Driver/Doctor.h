// `gptc doctor`: what this machine can build and run.
#pragma once

#include <span>
#include <string>

namespace gptc {

/// The status is 1 if no target can train here.
int runDoctor(std::span<const std::string> words);

} // namespace gptc
