// Reads texts in chunks that can be tokenized independently.
#pragma once

#include "support/base/Utf8.h"
#include "support/system/Files.h"
#include "support/text/TextFiles.h"

#include <functional>

namespace gptc {

struct TextSource {
  TextSource(const std::filesystem::path &path, const TextOptions &options, bool jsonLines);
  TextSource(const std::filesystem::path &path, const TextOptions &options)
      : TextSource(path, options, isJsonLines(path)) {}

  std::filesystem::path path;
  std::string field;
  bool jsonLines, appendEos;
};

/// Whole lines of JSON Lines, or a stretch of a plain text.
struct Chunk {
  const TextSource *source = nullptr;
  std::string bytes;
  int64_t offset = 0, line = 1; ///< The position of the chunk's first byte in its file.
  bool first = false, last = false;
};

/// A document, or a part of one.
struct Passage {
  std::string_view text;
  TextLocation location;
  bool opens, closes;
};

/// Throws `InputError` for a line that holds no document.
void forEachPassage(const Chunk &chunk, const std::function<void(const Passage &)> &visit);

constexpr size_t defaultChunkBytes = 256 << 10;

/// Reads each source once from start to end, so sources may be pipes.
class ChunkReader {
public:
  /// Finds a safe chunk boundary, with the contract of `Codec::lastCut`.
  using FindCut = std::function<size_t(std::string_view text, size_t from)>;

  ChunkReader(std::span<const TextSource> sources, FindCut findCut,
              size_t chunkBytes = defaultChunkBytes)
      : sources(sources), findCut(std::move(findCut)), chunkBytes(chunkBytes) {}

  /// The next chunk, or nullopt after the last. Throws `InputError` if a source is not text.
  std::optional<Chunk> next();

private:
  void open();
  void fill(size_t size);

  std::span<const TextSource> sources; ///< The remaining sources, starting with the current one.
  FindCut findCut;
  size_t chunkBytes;
  std::optional<Descriptor> file;
  bool ended = false;
  Chunk pending;
};

/// The distinct characters of the source's documents, in UTF-8.
std::string alphabetOf(const TextSource &source);
/// Builds the char tokenizer for all the sources. Includes the newline if it is to end documents.
Tokenizer joinAlphabets(std::span<const TextSource> sources,
                        std::string (*charactersIn)(const TextSource &) = alphabetOf);

} // namespace gptc
