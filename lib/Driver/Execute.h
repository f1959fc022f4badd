// Hands a command over to its compiled program.
#pragma once

#include "gptc/Planner/Target.h"

namespace gptc {

/// Spares a compilation whose result could not run. Throws `RunError`.
void requireGpuFor(const Target &target);

/// Compiles, unless the cache has the program, and settles `config` as that has it.
std::filesystem::path prepareExecutable(Config &config);

/// Replaces this process, so that signals and the exit status are the program's own. It is given
/// `words` and the settled configuration.
[[noreturn]] void become(const std::filesystem::path &executable, const Config &config,
                         std::vector<std::string> words);

/// Both of those.
[[noreturn]] void execute(Config config, std::vector<std::string> words);

} // namespace gptc
