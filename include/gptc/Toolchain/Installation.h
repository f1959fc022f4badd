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
/// A third-party header folder: the installed folder `name` if there is one, otherwise `atBuild`.
std::filesystem::path headers(const char *name, const char *atBuild);

/// Text that changes when the file does.
std::string stampOf(const std::filesystem::path &file);

/// Finds the library whose build-time path was `atBuild`, which ends in a shared library's soname:
/// in the bundle, at that path, in `LIBRARY_PATH` or the conda environment, or as the loader would.
std::optional<std::filesystem::path> findLibrary(const std::filesystem::path &atBuild);
/// `GPTC_CXX`, else the compiler that built gptc, else one on the path.
std::optional<std::string> findCompiler();
/// Finds nvcc, trying `GPTC_NVCC` first. Returns nothing if gptc was built without CUDA.
std::optional<std::string> findNvcc();

/// `GPTC_PYTHON`, else the environment that the scripts made in the build folder, else `python3`.
std::optional<std::string> findPython();
/// The folder that holds the Python package `gptc_compiler`, and no other.
std::filesystem::path pythonPackages();

} // namespace gptc::installation
