// Where executables and tokens are kept between runs.
#pragma once

#include "support/system/Files.h"

#include <filesystem>

namespace gptc {

/// $GPTC_CACHE, else $XDG_CACHE_HOME/gptc, else ~/.cache/gptc, or its subfolder `part`. It is made
/// if need be; throws `InputError` if it cannot be.
std::filesystem::path cacheFolder(const std::filesystem::path &part = {});

/// An exclusive lock on `path`, so that only one of a job's ranks does a piece of work. The
/// constructor waits for it. The cache is correct without the lock, so a file system that lacks
/// locks is not an error.
class CacheLock {
public:
  explicit CacheLock(const std::filesystem::path &path);
  ~CacheLock();

private:
  std::filesystem::path path;
  Descriptor file;
};

/// Marks the entry that `file` belongs to as just used.
void touchCacheEntry(const std::filesystem::path &file);

/// Removes the least recently used entries of `folder` until it holds no more than
/// $GPTC_CACHE_LIMIT, or else `usualLimit` bytes. An entry is all files whose names match up to the
/// first dot. Entries used in the last ten minutes, or since this process started, stay: a job may
/// be about to open them. Throws `InputError` if the variable is not a valid size.
void trimCache(const std::filesystem::path &folder, int64_t usualLimit);

} // namespace gptc
