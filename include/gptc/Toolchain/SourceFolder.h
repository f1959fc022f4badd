// `gptc compile --emit source`.
#pragma once

#include "gptc/Planner/Plan.h"

#include <filesystem>

namespace gptc {

/// Writes the program with the runtime's sources, as a CMake project that needs no LLVM and no
/// network. Throws `InputError` as `FolderOutput` does.
void writeSourceFolder(const Plan &plan, const std::filesystem::path &folder, bool force);

} // namespace gptc
