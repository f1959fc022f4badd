// Where executables and tokens are kept between runs.
#pragma once

#include "support/system/Files.h"

#include <filesystem>

namespace gptc {

/// $GPTC_CACHE, else $XDG_CACHE_HOME/gptc, else ~/.cache/gptc, or its subfolder `part`. It is made
/// if need be; throws `InputError` if it cannot be.
std::filesystem::path cacheFolder(const std::filesystem::path &part = {});

/// Waits until no other process holds `path`, so that of a launcher's ranks only one does a piece
/// of work. The cache is right without this, so a file system that has no locks is no error.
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
/// $GPTC_CACHE_LIMIT, or else `usualLimit` bytes. An entry is the files whose names are the same up
/// to the first dot. One that was used in the last ten minutes stays, since a job may be about to
/// open it. Throws `InputError` if the variable is no size.
void trimCache(const std::filesystem::path &folder, int64_t usualLimit);

} // namespace gptc
