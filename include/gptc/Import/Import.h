// `gptc import`: another trainer's settings as a configuration.
#pragma once

#include <span>
#include <string>

namespace gptc {

/// Prints the configuration, and reports on standard error the settings that it leaves out.
int runImport(std::span<const std::string> words);

} // namespace gptc
