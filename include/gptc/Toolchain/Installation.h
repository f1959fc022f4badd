// Where gptc's runtime is, and the tools and libraries that generated programs need. gptc may run
// from its build folder or from any prefix, and on another machine than the one that built it.
#pragma once

#include <filesystem>
#include <optional>

namespace gptc::installation {

std::filesystem::path command();
bool isInstalled();
/// The folder that holds `support`, `runtime` and `cmake`. Throws `InputError` if it is gone.
std::filesystem::path sources();
/// The folder of the runtime's libraries, and of any that were bundled with them.
std::filesystem::path libraries();
/// Another project's headers: `name` among the installed ones, else where the build found them.
std::filesystem::path headers(const char *name, const char *atBuild);

/// Text that changes when the file does.
std::string stampOf(const std::filesystem::path &file);

/// The library that was `atBuild`: bundled, or still there, or in the linker's usual places.
std::optional<std::filesystem::path> findLibrary(const std::filesystem::path &atBuild);
/// `GPTC_CXX`, else the compiler that built gptc, else one on the path.
std::optional<std::string> findCompiler();
/// `GPTC_NVCC`, and so on. None if gptc was built without CUDA.
std::optional<std::string> findNvcc();

} // namespace gptc::installation
