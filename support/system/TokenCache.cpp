// The token cache. KEY.bin holds the tokens of one text under one tokenizer and one set of options,
// and KEY.sum holds the hash of KEY.bin. For a large file, a .hash file (keyed by its path and stat
// fields) caches its hash, and an .alphabet file its characters. Each file is created atomically by
// a rename, and any may be deleted.
#include "support/system/TokenCache.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/CacheFolder.h"
#include "support/system/FileHash.h"

#include <sys/stat.h>
#include <thread>

namespace gptc {

namespace fs = std::filesystem;

namespace {

/// Notes are kept only on files of at least this size; others are quick to read again.
constexpr int64_t rememberedFrom = 16 << 20;

struct stat statusOf(const fs::path &file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0)
    throw InputError(strFormat("cannot read {}: {}", file, lastSystemError()));
  if (S_ISDIR(status.st_mode))
    throw InputError(strFormat("cannot read {}: expected a file, found a folder", file));
  if (!S_ISREG(status.st_mode))
    throw InputError(
        strFormat("cannot read {} twice: it is a pipe or a device; save it to a file first", file));
  return status;
}

/// Identifies a version of a file. Includes the ctime, which no writer can preserve.
std::string stampOf(const struct stat &status) {
  return strFormat("{} {} {} {}.{} {}.{}", status.st_dev, status.st_ino, status.st_size,
                   status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                   status.st_ctim.tv_nsec);
}

/// Waits until the file's ctime is one tick of the file system's clock old. A write within the same
/// tick would not change the stamp.
void awaitNextTick(const struct stat &status) {
  using namespace std::chrono;
  const nanoseconds tick = status.st_ctim.tv_nsec == 0 ? 2s : 20ms;
  const nanoseconds age = system_clock::now().time_since_epoch() - seconds(status.st_ctim.tv_sec) -
                          nanoseconds(status.st_ctim.tv_nsec);
  std::this_thread::sleep_for(std::min(tick, tick - age));
}

/// Empty if the file cannot be read. Another rank may remove it at any moment.
std::string readIfThere(const fs::path &file) {
  try {
    return readFile(file);
  } catch (const InputError &) {
    return "";
  }
}

/// Reads a note: a small cache file that starts with its own hash. Nullopt if missing or damaged.
std::optional<std::string> readNote(const fs::path &file) {
  const std::string note = readIfThere(file);
  const std::string body = note.substr(note.find('\n') + 1);
  return note.starts_with(hashOf(body)) ? std::optional(body) : std::nullopt;
}

/// A note only saves time, so a full disk must not fail a run whose tokens are cached.
void writeNote(const fs::path &file, const std::string &body) {
  try {
    writeFileAtomically(file, hashOf(body) + '\n' + body);
  } catch (const RunError &) { // NOLINT(bugprone-empty-catch)
  }
}

std::string hashOfFile(const fs::path &file, const fs::path &cache) {
  const struct stat status = statusOf(file);
  if (status.st_size < rememberedFrom)
    return hashFile(file);
  const std::string stamp = stampOf(status);
  const std::string note = cache / hashOf(strFormat("{} {}", fs::absolute(file), stamp));
  const CacheLock lock(note + ".lock");
  if (const std::optional<std::string> known = readNote(note + ".hash"))
    return *known;
  awaitNextTick(status);
  std::string hash = hashFile(file);
  if (stampOf(statusOf(file)) == stamp)
    writeNote(note + ".hash", hash);
  return hash;
}

} // namespace

CachedFile cachedFileFrom(const fs::path &source, const std::string &recipe, const char *extension,
                          const std::function<void(const fs::path &)> &make) {
  const fs::path cache = cacheFolder("tokens");
  const std::string contents = hashOfFile(source, cache), key = hashOf({contents, recipe});
  const fs::path sum = cache / (key + ".sum");
  CachedFile cached{cache / (key + extension), ""};
  const auto isWhole = [&] {
    touchCacheEntry(sum);
    cached.hash = readIfThere(sum);
    return isPresent(cached.file) && cached.hash == hashOfFile(cached.file, cache);
  };
  if (isWhole())
    return cached;
  const CacheLock lock(cache / (key + ".lock"));
  if (isWhole())
    return cached;
  // Without its sum, an entry is never used.
  std::error_code absent;
  fs::remove(sum, absent);
  make(cached.file);
  if (hashOfFile(source, cache) != contents) {
    fs::remove(cached.file, absent);
    throw InputError(strFormat("{} changed while it was being tokenized; try again", source));
  }
  cached.hash = hashOfFile(cached.file, cache);
  writeFileAtomically(sum, cached.hash);
  cached.isNew = true;
  return cached;
}

std::string cachedNoteOn(const fs::path &source, const std::string &recipe, const char *extension,
                         const std::function<std::string()> &make) {
  if (statusOf(source).st_size < rememberedFrom)
    return make();
  const fs::path cache = cacheFolder("tokens");
  const std::string contents = hashOfFile(source, cache);
  const fs::path note = cache / (hashOf(contents + recipe) + extension);
  if (const std::optional<std::string> known = readNote(note))
    return *known;
  std::string text = make();
  if (hashOfFile(source, cache) == contents)
    writeNote(note, text);
  return text;
}

void trimTokenCache() { trimCache(cacheFolder("tokens"), int64_t{64} << 30); }

} // namespace gptc
