// Keeps executables, so that only a change to the program compiles again.
#pragma once

#include "gptc/Planner/Target.h"

#include <filesystem>

namespace gptc {

/// The executable for `config`'s compile-time keys, built unless the cache has it. Settles
/// `config`'s `auto`s as that executable has them.
std::filesystem::path findOrBuild(Config &config, const Target &target);

} // namespace gptc
