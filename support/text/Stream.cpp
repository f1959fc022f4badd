// Each thread reads a chunk, encodes it, and passes on whatever results are next in order.
#include "support/text/Stream.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/text/Codec.h"
#include "support/text/ProgressBar.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace gptc {

namespace fs = std::filesystem;

namespace {

/// 0 if a source is a pipe.
int64_t totalBytes(std::span<const TextSource> sources) {
  int64_t total = 0;
  for (const TextSource &source : sources) {
    std::error_code error;
    const uintmax_t size = fs::file_size(source.path, error);
    if (error)
      return 0;
    total += static_cast<int64_t>(size);
  }
  return total;
}

/// BPE could encode zero bytes, but a zero near the start indicates a file that is not UTF-8 text.
void refuseEarlyZero(const Chunk &chunk) {
  constexpr int64_t checked = 1024;
  const std::string_view head =
      std::string_view(chunk.bytes).substr(0, std::max<int64_t>(checked - chunk.offset, 0));
  if (const size_t zero = head.find('\0'); zero != std::string_view::npos)
    throw InputError(strFormat("{}: byte {} is zero, so this is not UTF-8 text; save UTF-16 as "
                               "UTF-8, and end a token file's name with .bin",
                               chunk.source->path, chunk.offset + zero));
}

void encodeChunk(const Chunk &chunk, const Codec &codec, Encoder &encoder,
                 std::vector<int32_t> &ids) {
  if (!chunk.source->jsonLines && std::string_view(codec.kind) != "byte")
    refuseEarlyZero(chunk);
  // Only BPE has a dedicated end token. The byte and char tokenizers end documents with an ordinary
  // newline, which is appended even if the text already ends with one.
  const bool hasEndToken = std::string_view(codec.kind) == "bpe";
  forEachPassage(chunk, [&](const Passage &passage) {
    const size_t start =
        ids.size() + (passage.opens && passage.text.empty() ? codec.prefix.size() : 0);
    codec.encodeWithSpecialTokens(encoder, passage.text, passage.location, passage.opens,
                                  passage.closes, ids);
    const bool ended = hasEndToken && ids.size() > start && ids.back() == codec.endOfDocument;
    if (passage.closes && chunk.source->appendEos && !ended)
      ids.push_back(*codec.endOfDocument);
  });
}

class Pipeline {
public:
  Pipeline(ChunkReader &reader, const Codec &codec, const TokenSink &sink, ProgressBar &meter,
           int64_t window)
      : reader(reader), codec(codec), sink(sink), meter(meter), window(window) {}

  void work() {
    std::unique_ptr<Encoder> encoder;
    for (;;) {
      Result result;
      int64_t number = 0;
      try {
        const std::optional<Chunk> chunk = take(number);
        if (!chunk)
          return;
        if (!encoder)
          encoder = codec.makeEncoder();
        result.bytes = std::ssize(chunk->bytes);
        encodeChunk(*chunk, codec, *encoder, result.ids);
      } catch (...) {
        result.error = std::current_exception();
      }
      deliver(number, std::move(result));
    }
  }

  std::exception_ptr firstError;

private:
  struct Result {
    std::vector<int32_t> ids;
    int64_t bytes = 0;
    std::exception_ptr error;
  };

  std::optional<Chunk> take(int64_t &number) {
    const std::lock_guard reading(readerMutex);
    {
      std::unique_lock lock(resultsMutex);
      room.wait(lock, [&] { return failed || taken - delivered < window; });
      if (failed || readerDone)
        return std::nullopt;
      number = taken++;
    }
    readerDone = true;
    std::optional<Chunk> chunk = reader.next();
    readerDone = !chunk;
    return chunk;
  }

  void deliver(int64_t number, Result result) {
    const std::lock_guard lock(resultsMutex);
    failed = failed || result.error;
    waiting.emplace(number, std::move(result));
    try {
      while (!firstError && waiting.contains(delivered)) {
        const auto next = waiting.extract(delivered++);
        if (next.mapped().error)
          std::rethrow_exception(next.mapped().error);
        sink(next.mapped().ids);
        meter.advance(next.mapped().bytes);
      }
    } catch (...) {
      firstError = std::current_exception();
      failed = true;
    }
    room.notify_all();
  }

  ChunkReader &reader;
  const Codec &codec;
  const TokenSink &sink;
  ProgressBar &meter;
  int64_t window; ///< The most chunks that are read but not delivered.

  std::mutex readerMutex;
  bool readerDone = false; ///< The reader has reached the end, or has thrown.

  std::mutex resultsMutex;
  std::condition_variable room;
  int64_t taken = 0, delivered = 0;
  bool failed = false;
  std::map<int64_t, Result> waiting;
};

} // namespace

void tokenizeTexts(std::span<const TextSource> sources, const Tokenizer &tokenizer,
                   const TokenSink &sink, int threads, size_t chunkBytes) {
  const Codec &codec = tokenizer.codec();
  for (const TextSource &source : sources)
    if (source.appendEos && !codec.endOfDocument)
      throw InputError(strFormat("{}: the tokenizer has nothing to end a document with ({}); set "
                                 "'data.append_eos' to false, or give --no-append-eos",
                                 source.path,
                                 codec.kind == std::string_view("char")
                                     ? "its alphabet has no newline"
                                     : "tokenizer_config.json names no 'eos_token'"));
  const int64_t total = totalBytes(sources);
  if (total > 0)
    threads = static_cast<int>(std::min<int64_t>(threads, total / chunkBytes + sources.size()));

  ChunkReader reader(sources, std::bind_front(&Codec::lastCut, &codec), chunkBytes);
  ProgressBar meter(sources.size() == 1 ? sources.front().path.string()
                                        : formatCount(std::ssize(sources), "file"),
                    total);
  Pipeline pipeline(reader, codec, sink, meter, 4 * threads);
  {
    std::vector<std::jthread> helpers;
    for (int i = 1; i < threads; ++i)
      helpers.emplace_back([&] { pipeline.work(); });
    pipeline.work();
  }
  if (pipeline.firstError)
    std::rethrow_exception(pipeline.firstError);
}

} // namespace gptc
