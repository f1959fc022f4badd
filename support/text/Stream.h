// Tokenizes files on many threads, in memory that does not grow with the files' size.
#pragma once

#include "support/text/Chunks.h"

namespace gptc {

using TokenSink = std::function<void(std::span<const int32_t>)>;

/// Passes the ids to `sink` in order, never concurrently. Neither the ids nor the error that is
/// thrown depend on `threads` or `chunkBytes`.
void tokenizeTexts(std::span<const TextSource> sources, const Tokenizer &tokenizer,
                   const TokenSink &sink, int threads, size_t chunkBytes = defaultChunkBytes);

} // namespace gptc
