// `gptc compile --emit source`.
#pragma once

#include "gptc/Driver/Plan.h"

#include <filesystem>

namespace gptc {

/// Writes the program with the runtime's sources, as a CMake project that needs no LLVM and no
/// network. Throws `InputError` if `folder` holds anything else than an earlier such project.
void writeSourceFolder(const Plan &plan, const std::filesystem::path &folder);

} // namespace gptc
