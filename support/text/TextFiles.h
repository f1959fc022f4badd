// Plain text and JSON Lines as training data.
#pragma once

#include "support/system/TokenCache.h"
#include "support/text/Tokenizer.h"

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

/// Tokenizes the text, unless the cache has its tokens. The file has llm.c's header.
CachedFile cachedTokenFile(const std::filesystem::path &text, const Tokenizer &tokenizer,
                           const TextOptions &options);

} // namespace gptc
