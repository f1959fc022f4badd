// Hands a command over to its compiled program.
#pragma once

#include "gptc/Planner/Target.h"

namespace gptc {

/// Throws `RunError` if the target needs a GPU that is missing, to avoid a useless compilation.
void requireGpuFor(const Target &target);

/// Returns the executable, compiling it on a cache miss, and settles `config` to match it.
std::filesystem::path prepareExecutable(Config &config);

/// Replaces this process, so that signals and the exit status are the program's own. It is given
/// `words` and the settled configuration.
[[noreturn]] void become(const std::filesystem::path &executable, const Config &config,
                         std::vector<std::string> words);

/// Calls `prepareExecutable`, and then `become`.
[[noreturn]] void execute(Config config, std::vector<std::string> words);

} // namespace gptc
