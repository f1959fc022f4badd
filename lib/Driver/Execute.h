// Hands a command over to its compiled program.
#pragma once

#include "gptc/Driver/Target.h"

namespace gptc {

/// Spares a compilation whose result could not run. Throws `RunError`.
void requireGpuFor(const Target &target);

/// Compiles, unless the cache has the program, and then becomes it, so that signals and the exit
/// status are its own. It is given `words` and the settled configuration.
[[noreturn]] void execute(Config config, std::vector<std::string> words);

} // namespace gptc
