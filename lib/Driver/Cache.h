// Caches executables, so that only a change to the program triggers a compilation.
#pragma once

#include "gptc/Planner/Target.h"

#include <filesystem>

namespace gptc {

/// Returns the executable for `config`'s compile-time keys, building it on a cache miss. Replaces
/// `config`'s `auto` values with the values that the executable was built with.
std::filesystem::path findOrBuild(Config &config, const Target &target);

} // namespace gptc
