// Cuts files into chunks, after checking each file's first bytes for other formats.
#include "support/text/Chunks.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/LlmcFormat.h"
#include "support/text/Alphabets.h"
#include "support/text/ForeignFormats.h"
#include "support/text/JsonLines.h"

#include <algorithm>
#include <cerrno>
#include <fcntl.h>
#include <unistd.h>
#include <utility>

namespace gptc {

namespace fs = std::filesystem;

namespace {

constexpr size_t sniffedBytes = 64 << 10, longestChunk = 64 << 20;

std::string lowercaseExtension(const fs::path &path) {
  std::string extension = path.extension();
  for (char &letter : extension)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

void refuseOtherFormats(const fs::path &path, std::string_view head) {
  refuseForeignFormat(path, head);
  // These starts are refused only in a text, since a token file may have them.
  if (head.starts_with("\xFF\xFF\xFF\xFF"))
    throw InputError(strFormat("{} is an Arrow stream, not text; end its name with .arrow", path));
  const auto hasMagic = [&](const llmc::FileKind &kind) {
    return head.starts_with({reinterpret_cast<const char *>(&kind.magic), sizeof kind.magic});
  };
  if (hasMagic(llmc::narrow) || hasMagic(llmc::wide))
    throw InputError(strFormat(
        "{} is a token file, not text; train on it as it is, under a name that ends in .bin",
        path));
  if (lowercaseExtension(path) == ".bin")
    throw InputError(strFormat("{} has a token file's name; if it is text, rename it", path));
}

} // namespace

bool isJsonLines(const fs::path &path) {
  const std::string extension = lowercaseExtension(path);
  return extension == ".jsonl" || extension == ".ndjson" || extension == ".jsonlines" ||
         extension == ".json";
}

TextSource::TextSource(const fs::path &path, const TextOptions &options, bool jsonLines)
    : path(path), field(options.field), jsonLines(jsonLines),
      appendEos(options.appendEos.value_or(jsonLines)) {}

void forEachPassage(const Chunk &chunk, const std::function<void(const Passage &)> &visit) {
  const TextSource &source = *chunk.source;
  if (chunk.bytes.empty()) // An empty file is no document.
    return;
  if (!source.jsonLines)
    return visit({chunk.bytes, {source.path.native(), chunk.offset}, chunk.first, chunk.last});
  TextLocation location{source.path.native(), 0, chunk.line};
  for (std::string_view rest = chunk.bytes; !rest.empty(); ++location.line) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.find_first_not_of(" \t\r") != std::string_view::npos)
      visit({readDocument(line, source.field, location), location, true, true});
  }
}

void ChunkReader::fill(size_t size) {
  std::string &bytes = pending.bytes;
  size_t filled = bytes.size();
  bytes.resize(std::max(size, filled));
  while (!ended && filled < size) {
    const ssize_t count = ::read(file->get(), &bytes[filled], size - filled);
    if (count < 0 && errno != EINTR)
      throw InputError(strFormat("cannot read {}: {}", sources.front().path, lastSystemError()));
    ended = count == 0;
    filled += std::max<ssize_t>(count, 0);
  }
  bytes.resize(filled);
}

void ChunkReader::open() {
  const TextSource &source = sources.front();
  file.emplace(source.path == "/dev/stdin" ? ::dup(STDIN_FILENO)
                                           : ::open(source.path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file->get() < 0)
    throw InputError(strFormat("cannot read {}: {}", source.path, lastSystemError()));
  ended = false;
  pending = {.source = &source, .bytes = {}, .first = true};
  fill(sniffedBytes);
  const std::string_view body = skipByteOrderMark(pending.bytes, source.path);
  refuseOtherFormats(source.path, body);
  if (!source.jsonLines && lowercaseExtension(source.path) != ".txt" && looksLikeJsonLines(body))
    throw InputError(strFormat("{} looks like JSON Lines; end its name with .jsonl, or give 'gptc "
                               "tokenize' --field; to read it as it is, end it with .txt",
                               source.path));
  pending.offset = body.data() - pending.bytes.data();
  pending.bytes.erase(0, pending.offset);
}

std::optional<Chunk> ChunkReader::next() {
  if (sources.empty())
    return std::nullopt;
  if (!file)
    open();
  const TextSource &source = sources.front();
  for (size_t size = chunkBytes, searched = 0;; searched = size, size *= 2) {
    fill(size + 1);
    if (pending.bytes.size() <= size) {
      pending.last = true;
      file.reset();
      sources = sources.subspan(1);
      return std::move(pending);
    }
    const std::string_view text(pending.bytes.data(), size);
    const size_t cut = source.jsonLines ? text.rfind('\n') + 1 : findCut(text, searched);
    if (cut > 0) {
      Chunk rest{&source, pending.bytes.substr(cut), pending.offset + static_cast<int64_t>(cut),
                 pending.line};
      pending.bytes.resize(cut);
      if (source.jsonLines)
        rest.line += std::ranges::count(pending.bytes, '\n');
      return std::exchange(pending, std::move(rest));
    }
    if (size >= longestChunk && source.jsonLines)
      throw InputError(
          strFormat("{}:{}: the line is longer than {}; put one JSON object on each line",
                    source.path, pending.line, formatBytes(longestChunk)));
    if (size >= longestChunk)
      throw InputError(
          strFormat("{}: the {} from byte {} have no place where this tokenizer's ids are sure to "
                    "survive a cut; split the text into files or JSON Lines",
                    source.path, formatBytes(longestChunk), pending.offset));
  }
}

std::string alphabetOf(const TextSource &source) {
  AlphabetBuilder builder;
  ChunkReader reader({&source, 1}, lastCharacterStart);
  while (const std::optional<Chunk> chunk = reader.next())
    forEachPassage(*chunk, [&](const Passage &part) { builder.add(part.text, part.location); });
  return builder.text();
}

Tokenizer joinAlphabets(std::span<const TextSource> sources,
                        std::string (*charactersIn)(const TextSource &)) {
  AlphabetBuilder builder;
  for (const TextSource &source : sources)
    builder.add(charactersIn(source), {});
  if (builder.alphabet().empty() && !sources.empty())
    throw InputError(strFormat("{}: the text is empty", sources.front().path));
  if (std::ranges::any_of(sources, &TextSource::appendEos))
    builder.add("\n", {});
  return Tokenizer::characters(builder.alphabet());
}

} // namespace gptc
