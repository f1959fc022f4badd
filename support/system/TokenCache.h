// Keeps what is made from a data file, such as its tokens, under the hash of the file's contents.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace gptc {

struct CachedFile {
  std::filesystem::path file;
  std::string hash; ///< The hash of the whole file.
  bool isNew = false;
};

/// The token cache's file that `recipe` makes from the contents of `source`. If the cache lacks it,
/// calls `make`, which must create the given path atomically.
CachedFile cachedFileFrom(const std::filesystem::path &source, const std::string &recipe,
                          const char *extension,
                          const std::function<void(const std::filesystem::path &)> &make);

/// The short text that `make` derives from `source` by `recipe`. It is kept only for a large file.
std::string cachedNoteOn(const std::filesystem::path &source, const std::string &recipe,
                         const char *extension, const std::function<std::string()> &make);

/// Trims the token cache to its size limit. This lists the whole cache, so call it once per batch
/// of texts.
void trimTokenCache();

} // namespace gptc
