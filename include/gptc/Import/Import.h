// `gptc import`: another trainer's settings as a configuration.
#pragma once

#include <span>
#include <string>

namespace gptc {

/// Prints the configuration, and on standard error what became of the settings that are not in it.
int runImport(std::span<const std::string> words);

} // namespace gptc
