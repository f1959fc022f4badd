// Follows the XDG base directory convention.
#include "support/CacheFolder.h"

#include "support/Error.h"
#include "support/Format.h"

#include <pwd.h>
#include <unistd.h>

namespace gptc {

namespace fs = std::filesystem;

static fs::path chooseFolder() {
  for (const auto &[variable, below] :
       {std::pair{"GPTC_CACHE", ""}, {"XDG_CACHE_HOME", "gptc"}, {"HOME", ".cache/gptc"}})
    if (const char *value = std::getenv(variable); value && *value)
      return fs::path(value) / below;
  const passwd *user = ::getpwuid(::getuid());
  return user ? fs::path(user->pw_dir) / ".cache/gptc" : fs::path();
}

fs::path cacheFolder(const fs::path &part) {
  const fs::path root = chooseFolder();
  if (root.empty())
    throw InputError("there is no home folder for the cache; set GPTC_CACHE to a folder");
  fs::path folder = root / part;
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    throw InputError(concat("cannot make the cache '", folder, "': ", error.message(),
                            "; set GPTC_CACHE to a folder that can be written"));
  return folder;
}

} // namespace gptc
