// Plain text and JSON Lines as training data.
#pragma once

#include "support/text/Tokenizer.h"

#include <span>

namespace gptc {

/// By the name: `.jsonl`, `.ndjson`, `.jsonlines` or `.json`, in either case.
bool isJsonLines(const std::filesystem::path &path);

struct TextOptions {
  std::string field = "text";
  /// Whether `Tokenizer::endOfDocument` follows each document. By default it does in JSON Lines,
  /// and not in plain text, where a file is one document.
  std::optional<bool> appendEos;
};

/// The char tokenizer for all that the texts' documents hold.
Tokenizer charactersOf(std::span<const std::filesystem::path> texts, const TextOptions &options);

struct CachedTokens {
  /// It has llm.c's header. From 2^31 tokens up its count is 0, and the true one is an int64 at
  /// byte 16.
  std::filesystem::path file;
  std::string hash; ///< Of all of it.
  bool isNew = false;
};

/// Tokenizes the text, unless the cache has its tokens.
CachedTokens cachedTokenFile(const std::filesystem::path &text, const Tokenizer &tokenizer,
                             const TextOptions &options);

/// Keeps the cache within its limit. This lists it, so call it once for many texts.
void trimTokenCache();

} // namespace gptc
