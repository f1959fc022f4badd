// Plain text and JSON Lines as training data.
#pragma once

#include "support/text/Tokenizer.h"

#include <functional>
#include <span>

namespace gptc {

/// Judges by the extension, ignoring case: `.jsonl`, `.ndjson`, `.jsonlines` or `.json`.
bool isJsonLines(const std::filesystem::path &path);

struct TextOptions {
  std::string field = "text";
  /// Whether `Tokenizer::endOfDocument` follows each document. By default it does in JSON Lines,
  /// and not in plain text, where a file is one document.
  std::optional<bool> appendEos;
};

/// Builds the char tokenizer from all the characters in the texts' documents.
Tokenizer charactersOf(std::span<const std::filesystem::path> texts, const TextOptions &options);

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

/// Tokenizes the text, unless the cache has its tokens. The file has llm.c's header. From 2^31
/// tokens up, the header's count is 0, and the true count is an int64 at byte 16.
CachedFile cachedTokenFile(const std::filesystem::path &text, const Tokenizer &tokenizer,
                           const TextOptions &options);

/// Trims the token cache to its size limit. This lists the whole cache, so call it once per batch
/// of texts.
void trimTokenCache();

} // namespace gptc
