#include "gptc/Toolchain/Installation.h"

#include "gptc/Toolchain/BuildPaths.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"

#include <dlfcn.h>
#include <link.h>

namespace gptc::installation {

namespace fs = std::filesystem;

static fs::path fromCommand(const char *relative) {
  return (command().parent_path() / relative).lexically_normal();
}

static std::optional<std::string> findProgram(const char *variable,
                                              std::vector<const char *> names) {
  if (const char *chosen = std::getenv(variable); chosen && *chosen)
    names = {chosen};
  for (const char *name : names)
    if (const llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName(name);
        path && llvm::sys::fs::can_execute(*path))
      return *path;
  return std::nullopt;
}

fs::path command() { return fs::canonical("/proc/self/exe"); }

bool isInstalled() { return isPresent(fromCommand(build::installedSources) / "runtime"); }

fs::path sources() {
  fs::path folder = fromCommand(isInstalled() ? build::installedSources : build::checkout);
  if (!isPresent(folder / "runtime/train"))
    throw InputError(strFormat("{} has been parted from its runtime; move its whole prefix or "
                               "checkout, or link to the command instead of copying it",
                               command()));
  return folder;
}

fs::path libraries() { return fromCommand(isInstalled() ? build::installedLibraries : "../lib"); }

fs::path headers(const char *name, const char *atBuild) {
  return isInstalled() ? sources() / "third_party" / name : atBuild;
}

std::string stampOf(const fs::path &file) {
  std::error_code missing;
  return strFormat("{} {} {}", file, fs::file_size(file, missing),
                   fs::last_write_time(file, missing).time_since_epoch().count());
}

std::optional<fs::path> findLibrary(const fs::path &atBuild) {
  std::vector<fs::path> folders{libraries(), atBuild.parent_path()};
  for (const llvm::StringRef folder :
       llvm::split(llvm::StringRef(std::getenv("LIBRARY_PATH")), ':'))
    if (!folder.empty())
      folders.push_back(fs::absolute(folder.str()));
  if (const char *prefix = std::getenv("CONDA_PREFIX"))
    folders.push_back(fs::path(prefix) / "lib");
  for (const fs::path &folder : folders)
    if (isPresent(folder / atBuild.filename()))
      return folder / atBuild.filename();
  link_map *loaded = nullptr;
  if (void *library = ::dlopen(atBuild.filename().c_str(), RTLD_LAZY);
      library && ::dlinfo(library, RTLD_DI_LINKMAP, static_cast<void *>(&loaded)) == 0)
    return fs::absolute(loaded->l_name);
  return std::nullopt;
}

std::optional<std::string> findCompiler() {
  return findProgram("GPTC_CXX", {build::compiler, "clang++", "g++", "c++"});
}

std::optional<std::string> findNvcc() {
  if (!*build::nvcc)
    return std::nullopt;
  return findProgram("GPTC_NVCC", {build::nvcc, "nvcc", "/usr/local/cuda/bin/nvcc"});
}

std::optional<std::string> findPython() {
  const fs::path made = isInstalled() ? build::python : fromCommand("../venv/bin/python");
  if (made.empty())
    return findProgram("GPTC_PYTHON", {"python3"});
  return findProgram("GPTC_PYTHON", {made.c_str(), "python3"});
}

fs::path pythonPackages() { return sources() / "python"; }

} // namespace gptc::installation
