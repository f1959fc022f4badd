#include "support/text/TextFiles.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Machine.h"
#include "support/text/Stream.h"
#include "support/text/TokenWriter.h"

namespace gptc {

namespace fs = std::filesystem;

namespace {

/// Increment this whenever a change would give the same text different ids.
constexpr int cacheVersion = 2;

std::string describeReading(const TextSource &source) {
  return strFormat("{}{}", cacheVersion, source.jsonLines ? " " + source.field : "");
}

std::string cachedAlphabet(const TextSource &source) {
  return cachedNoteOn(source.path, describeReading(source), ".alphabet",
                      [&] { return alphabetOf(source); });
}

} // namespace

Tokenizer charactersOf(std::span<const fs::path> texts, const TextOptions &options) {
  std::vector<TextSource> sources;
  sources.reserve(texts.size());
  for (const fs::path &text : texts)
    sources.emplace_back(text, options);
  return joinAlphabets(sources, cachedAlphabet);
}

CachedFile cachedTokenFile(const fs::path &text, const Tokenizer &tokenizer,
                           const TextOptions &options) {
  const TextSource source(text, options);
  const std::string recipe =
      strFormat("{} {:d} {}", tokenizer.fingerprint(), source.appendEos, describeReading(source));
  try {
    return cachedFileFrom(text, recipe, ".bin", [&](const fs::path &file) {
      TokenWriter writer(file, tokenizer.size());
      tokenizeTexts({&source, 1}, tokenizer, std::bind_front(&TokenWriter::append, &writer),
                    usableCores());
      fs::rename(writer.finish(), file);
    });
  } catch (const RunError &error) {
    throw RunError(
        strFormat("{}; make room for the tokens of {}, or set GPTC_CACHE to another folder",
                  error.what(), text));
  }
}

} // namespace gptc
