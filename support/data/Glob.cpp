// Matches one path component at a time, because glob(3) would read brackets in an existing folder's
// name as a pattern.
#include "support/data/Glob.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"

#include <algorithm>
#include <cerrno>
#include <fnmatch.h>

namespace gptc {

namespace fs = std::filesystem;

bool hasWildcards(const fs::path &path) {
  return path.native().find_first_of("*?[") != std::string::npos;
}

static std::vector<fs::path> entriesMatching(const fs::path &folder, const fs::path &name) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error))
    if (::fnmatch(name.c_str(), entry->path().filename().c_str(), FNM_PERIOD | FNM_NOESCAPE) == 0)
      paths.push_back(folder / entry->path().filename());
  if (error && error != std::errc::not_a_directory) {
    errno = error.value();
    throw InputError(strFormat("cannot list {}: {}", folder, lastSystemError()));
  }
  return paths;
}

/// Does not follow symlinks, which could form a cycle.
static void addFoldersUnder(const fs::path &folder, std::vector<fs::path> &paths) {
  paths.push_back(folder);
  for (const fs::path &entry : entriesMatching(folder, "*"))
    if (std::error_code error; fs::is_directory(fs::symlink_status(entry, error)))
      addFoldersUnder(entry, paths);
}

std::vector<fs::path> expandGlob(const fs::path &pattern) {
  std::error_code error;
  std::vector<fs::path> paths{{}};
  for (const fs::path &name : pattern.filename() == "**" ? pattern / "*" : pattern) {
    std::vector<fs::path> longer;
    for (const fs::path &folder : paths) {
      if (fs::exists(fs::symlink_status(folder / name, error)))
        longer.push_back(folder / name);
      else if (name == "**")
        addFoldersUnder(folder, longer);
      else if (hasWildcards(name))
        std::ranges::move(entriesMatching(folder, name), std::back_inserter(longer));
    }
    paths = std::move(longer);
  }
  std::erase_if(paths, [&](const fs::path &path) { return fs::is_directory(path, error); });
  std::ranges::sort(paths, {}, &fs::path::native);
  paths.erase(std::ranges::unique(paths).begin(), paths.end());
  return paths;
}

} // namespace gptc
