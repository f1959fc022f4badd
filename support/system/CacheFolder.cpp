// Follows the XDG base directory convention.
#include "support/system/CacheFolder.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/FileHash.h"
#include "support/system/Files.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <ctime>
#include <fcntl.h>
#include <map>
#include <pwd.h>
#include <sys/file.h>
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
    throw InputError(
        strFormat("cannot make the cache '{}': {}; set GPTC_CACHE to a folder that can be written",
                  folder, error.message()));
  return folder;
}

CacheLock::CacheLock(const fs::path &path)
    : path(path), file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  while (::flock(file.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
}

CacheLock::~CacheLock() { ::unlink(path.c_str()); }

void touchCacheEntry(const fs::path &file) { ::utimensat(AT_FDCWD, file.c_str(), nullptr, 0); }

static int64_t cacheLimit(int64_t usual) {
  const char *name = "GPTC_CACHE_LIMIT", *text = std::getenv(name);
  if (!text || !*text)
    return usual;
  const bool bare = std::isdigit(static_cast<unsigned char>(std::string_view(text).back()));
  const std::optional<double> bytes = parseBytes(strFormat("{}{}", text, bare ? "B" : ""));
  if (!bytes || std::isnan(*bytes) || *bytes < 0 || *bytes > 0x1p62)
    throw InputError(strFormat("{} is '{}'; give a size, such as 20GiB", name, text));
  return static_cast<int64_t>(*bytes);
}

static const std::time_t processStart = std::time(nullptr);

void trimCache(const fs::path &folder, int64_t usualLimit) {
  struct Entry {
    std::vector<fs::path> files;
    int64_t bytes = 0;
    std::time_t used = 0;
  };
  constexpr std::time_t recent = 600;
  const std::time_t idleBefore = std::time(nullptr) - recent;
  std::map<std::string, Entry> byName;
  int64_t excess = -cacheLimit(usualLimit);
  for (const fs::path &file : listFolder(folder)) {
    const std::string name = file.filename();
    struct stat status{};
    // GPTC_CACHE may name a folder that holds other things too.
    if (name.substr(0, name.find('.')).size() != hashDigits ||
        name.find_first_not_of("0123456789abcdef") < hashDigits ||
        ::lstat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
      continue;
    if (file.extension() == partialExtension && status.st_mtime < idleBefore) {
      ::unlink(file.c_str()); // Its writer was killed.
      continue;
    }
    constexpr int64_t blockBytes = 512;
    Entry &entry = byName[name.substr(0, hashDigits)];
    entry.files.push_back(file);
    entry.bytes += status.st_blocks * blockBytes;
    entry.used = std::max(entry.used, status.st_mtime);
    excess += status.st_blocks * blockBytes;
  }
  std::multimap<std::time_t, const Entry *> byUse;
  for (const auto &[name, entry] : byName)
    byUse.emplace(entry.used, &entry);
  for (const auto &[used, entry] : byUse) {
    if (excess <= 0 || used >= std::min(idleBefore, processStart - 1))
      break;
    for (const fs::path &file : entry->files)
      ::unlink(file.c_str());
    excess -= entry->bytes;
  }
}

} // namespace gptc
