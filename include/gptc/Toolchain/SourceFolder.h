// `gptc compile --emit source`: a program with the runtime's sources, as a CMake project.
#pragma once

#include "gptc/Codegen/Codegen.h"
#include "gptc/Toolchain/BuildRecipe.h"

#include <filesystem>

namespace gptc {

/// Throws `InputError` if writing would replace a user's file, and `RunError` on other failures.
void writeSourceFolder(const ProgramSource &source, const BuildTarget &target,
                       const std::filesystem::path &folder, bool force);

} // namespace gptc
