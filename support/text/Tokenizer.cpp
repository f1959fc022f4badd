// Forwards each call to the tokenizer's `Codec`.
#include "support/text/Tokenizer.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"
#include "support/text/Alphabets.h"
#include "support/text/Export.h"
#include "support/text/TokenizerFiles.h"

namespace gptc {

namespace fs = std::filesystem;

void collectCharacters(std::string_view text, const std::string &origin,
                       std::set<char32_t> &alphabet) {
  const std::string_view body = skipByteOrderMark(text, origin);
  if (body.empty())
    throw InputError(strFormat("{}: the text is empty", origin));
  AlphabetBuilder builder;
  builder.add(body, {origin, body.data() - text.data()});
  alphabet.insert(builder.alphabet().begin(), builder.alphabet().end());
}

Tokenizer Tokenizer::bytes() { return Tokenizer(makeByteCodec()); }

Tokenizer Tokenizer::characters(const std::set<char32_t> &alphabet) {
  return Tokenizer(makeCharacterCodec(alphabet));
}

Tokenizer Tokenizer::load(const fs::path &path) {
  if (std::error_code error; !fs::is_directory(path, error))
    return Tokenizer(readTokenizerFile(path));
  if (std::optional<Tokenizer> found = findIn(path))
    return *found;
  throw InputError(strFormat(
      "{} holds no tokenizer: expected tokenizer.json, vocab.json with merges.txt, or a run's {}",
      path, runFiles::tokenizer));
}

std::optional<Tokenizer> Tokenizer::findIn(const fs::path &folder) {
  const std::optional<fs::path> file = findTokenizerFile(folder);
  return file ? std::optional(Tokenizer(readTokenizerFile(*file))) : std::nullopt;
}

std::optional<Tokenizer> Tokenizer::findBeside(const fs::path &tokenFile) {
  const fs::path file = alphabetBeside(tokenFile);
  std::error_code error;
  return fs::exists(file, error) ? std::optional(load(file)) : std::nullopt;
}

bool Tokenizer::isCopyOf(const fs::path &path) const {
  std::error_code error;
  const std::optional<fs::path> file =
      fs::is_directory(path, error) ? findTokenizerFile(path) : path;
  if (!file || file->filename() != "tokenizer.json" || kind() != std::string_view("bpe"))
    return false;
  NamedFiles files{{"tokenizer.json", std::string(skipByteOrderMark(readBounded(*file), *file))}};
  for (const char *name : companionFiles)
    if (isPresent(file->parent_path() / name))
      files[name] = readBounded(file->parent_path() / name);
  return files == shared->huggingFaceFiles();
}

void Tokenizer::save(const fs::path &run) const {
  if (std::string_view(kind()) != "bpe")
    return writeFileAtomically(run / runFiles::tokenizer, printAlphabet(*shared));
  replaceTokenizerFiles(run / runFiles::tokenizerFolder, shared->huggingFaceFiles());
  std::error_code absent;
  fs::remove(run / runFiles::tokenizer, absent);
}

void Tokenizer::exportTo(const fs::path &folder, int64_t sequence) const {
  replaceTokenizerFiles(folder, filesForTransformers(*shared, folder, sequence));
  if (std::string_view(kind()) != "bpe")
    writeFileAtomically(folder / runFiles::tokenizer, printAlphabet(*shared));
}

const char *Tokenizer::kind() const { return shared->kind; }
int64_t Tokenizer::size() const { return shared->size; }
std::optional<int32_t> Tokenizer::endOfDocument() const { return shared->endOfDocument; }
std::optional<int32_t> Tokenizer::endToken() const {
  return kind() == std::string_view("bpe") ? endOfDocument() : std::nullopt;
}
uint64_t Tokenizer::fingerprint() const { return shared->fingerprint; }
std::string Tokenizer::decode(int64_t token) const { return shared->decode(token); }

bool Tokenizer::fits(int64_t vocabulary) const {
  // Some published tokenizers end with a few special tokens that their model lacks, and that no
  // ordinary text contains.
  return size() <= vocabulary + (kind() == std::string_view("bpe") ? vocabulary / 100 : 0);
}

std::vector<int32_t> Tokenizer::encode(std::string_view text, const std::string &origin) const {
  std::vector<int32_t> ids;
  shared->encodeWithSpecialTokens(*shared->makeEncoder(), text, {origin}, true, true, ids);
  return ids;
}

} // namespace gptc
