// The `gptc` command.
#pragma once

#include <span>
#include <string>

namespace gptc {

/// Runs the command that `words`, which leave out the program's name, ask for, and returns its exit
/// status. Throws `InputError` and `RunError`.
int runDriver(std::span<const std::string> words);

} // namespace gptc
