#include "gptc/Toolchain/Installation.h"

#include "gptc/Toolchain/BuildPaths.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"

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
  for (const char *variable : {"LIBRARY_PATH", "LD_LIBRARY_PATH"})
    if (const char *list = std::getenv(variable))
      for (const llvm::StringRef folder : llvm::split(list, ':'))
        if (!folder.empty())
          folders.push_back(fs::absolute(folder.str()));
  if (const char *prefix = std::getenv("CONDA_PREFIX"))
    folders.push_back(fs::path(prefix) / "lib");
  folders.insert(folders.end(),
                 {"/usr/local/lib", "/usr/lib64",
                  "/usr/lib/" + std::string(build::libraryArchitecture), "/usr/lib"});
  // Without its development package, a shared library has only its numbered name.
  const std::string name = atBuild.filename();
  for (const fs::path &folder : folders) {
    if (isPresent(folder / name))
      return folder / name;
    for (const fs::path &file : listFolder(folder))
      if (file.filename().native().starts_with(name + "."))
        return file;
  }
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

} // namespace gptc::installation
