// The `gptc` command.
#pragma once

#include <span>
#include <string>

namespace gptc {

/// Runs the command line `words`, which excludes the program's name, and returns the exit status.
/// Throws `InputError` and `RunError`.
int runDriver(std::span<const std::string> words);

} // namespace gptc
