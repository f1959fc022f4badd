// Finds a tokenizer's files, and names the kinds that cannot be read.
#include "support/text/TokenizerFiles.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/system/Files.h"
#include "support/text/Alphabets.h"
#include "support/text/Tokenizer.h"
#include "support/text/bpe/Definition.h"

#include <nlohmann/json.hpp>

namespace gptc {

namespace fs = std::filesystem;
using Json = nlohmann::json;

namespace {

void refuseOtherKinds(const fs::path &file, std::string_view bytes) {
  const char *kind = nullptr;
  // tiktoken lists tokens in base 64, and its vocabularies start with "!".
  if (file.extension() == ".tiktoken" || bytes.starts_with("IQ== 0"))
    kind = "tiktoken";
  else if (file.extension() == ".model")
    throw UnsupportedTokenizer(strFormat(
        "{}: gptc reads SentencePiece's BPE only from a tokenizer.json; name the folder if it has "
        "one, or else make one there: pip install transformers sentencepiece protobuf, and in "
        "Python, transformers.AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)",
        file));
  else if (file.filename() == "vocab.txt")
    kind = "WordPiece";
  else if (file.filename() == "tekken.json")
    kind = "Tekken";
  if (kind)
    throw UnsupportedTokenizer(
        strFormat("{}: {} tokenizers are not supported, only BPE in a tokenizer.json; "
                  "use a token file made with the tokenizer's own library",
                  file, kind));
  if (file.filename() == "merges.txt")
    throw InputError(
        strFormat("{} is half of a tokenizer; name its folder, or its vocab.json", file));
}

std::shared_ptr<const Codec> readAlphabet(Json &tokenizer, const fs::path &file) {
  if (tokenizer["kind"] == "byte")
    return makeByteCodec();
  const auto *characters = tokenizer["alphabet"].get_ptr<const std::string *>();
  if (tokenizer["kind"] != "char" || !characters || characters->empty())
    throw InputError(
        strFormat("{}: expected a byte tokenizer, or a char one with its alphabet", file));
  AlphabetBuilder builder;
  builder.add(*characters, {file.native()});
  if (builder.text() != *characters)
    throw InputError(strFormat("{}: the alphabet must be sorted, with each character once", file));
  return makeCharacterCodec(builder.alphabet());
}

} // namespace

fs::path alphabetBeside(const fs::path &tokenFile) {
  return fs::path(tokenFile).replace_extension(runFiles::tokenizer);
}

bool isTokenizerFile(const std::string &name) {
  const auto is = [&](const char *other) { return name == other; };
  return name.starts_with("tokenizer") || name.starts_with("tokenization_") ||
         name.ends_with(".tiktoken") || name.ends_with(".model") ||
         std::ranges::any_of(companionFiles, is) ||
         std::ranges::any_of(std::array{runFiles::tokenizer, "vocab.json", "merges.txt",
                                        "vocab.txt", "tekken.json", chatTemplatesFolder},
                             is);
}

/// Whether tokenizer.json takes precedence over the alphabet file. An exported byte or char
/// tokenizer has both, and transformers reads only tokenizer.json. It wins if the alphabet file
/// belongs to another program, or if tokens have been added since the export.
static bool overrulesAlphabet(const fs::path &folder) {
  if (!isPresent(folder / "tokenizer.json") || !isPresent(folder / runFiles::tokenizer))
    return false;
  const auto read = [&](const char *name) {
    return parseJson(readBounded(folder / name), folder / name, JsonComments::Refused);
  };
  const Json document = read("tokenizer.json");
  return !read(runFiles::tokenizer).contains("tokenizer") ||
         (isPresent(folder / "config.json") && document.contains("added_tokens") &&
          !document["added_tokens"].empty());
}

std::optional<fs::path> findTokenizerFile(const fs::path &folder) {
  if (overrulesAlphabet(folder))
    return folder / "tokenizer.json";
  for (const char *name :
       {runFiles::tokenizer, "tokenizer.json", "vocab.json", "tokenizer/tokenizer.json",
        "tokenizer.model", "vocab.txt", "tekken.json"})
    if (isPresent(folder / name))
      return folder / name;
  std::error_code error;
  for (const fs::path &file : fs::directory_iterator(folder, error))
    if (file.extension() == ".tiktoken" || file.extension() == ".model")
      return file;
  if (isPresent(folder / "merges.txt"))
    return folder / "vocab.json";
  return std::nullopt;
}

std::string readBounded(const fs::path &file) {
  constexpr int64_t largest = 64 << 20;
  const MappedFile mapped(file);
  const std::string_view bytes = mapped.bytes();
  if (std::ssize(bytes) > largest)
    throw InputError(strFormat("{} has {}, and the limit for a tokenizer's file is {}", file,
                               formatBytes(std::ssize(bytes)), formatBytes(largest)));
  if (bytes.starts_with("version https://git-lfs"))
    throw InputError(strFormat("{} is a Git LFS pointer; run 'git lfs pull' in its folder", file));
  return std::string(bytes);
}

std::shared_ptr<const Codec> readTokenizerFile(const fs::path &file) {
  const std::string bytes = readBounded(file);
  refuseOtherKinds(file, bytes);
  Json document = parseJson(bytes, file, JsonComments::Refused);
  if (!document.is_object())
    throw InputError(strFormat("{}: expected a JSON object, found {}", file, document.type_name()));
  if (const auto found = document.find("tokenizer"); found != document.end() && found->is_object())
    return readAlphabet(*found, file);
#ifdef GPTC_NO_BPE
  throw UnsupportedTokenizer(
      strFormat("{}: this program was built without BPE tokenizers; install PCRE2 and utf8proc "
                "(libpcre2-dev, libutf8proc-dev) and build it again",
                file));
#else
  return bpe::load(file, bytes, std::move(document));
#endif
}

std::string printAlphabet(const Codec &codec, const std::string &seal) {
  Json document;
  if (!seal.empty())
    document["seal"] = seal;
  document["tokenizer"]["kind"] = codec.kind;
  if (std::string_view(codec.kind) == "char") {
    std::string alphabet;
    for (int64_t token = 0; token < codec.size; ++token)
      alphabet += codec.decode(token);
    document["tokenizer"]["alphabet"] = alphabet;
  }
  return printJson(document, 2) + '\n';
}

void replaceTokenizerFiles(const fs::path &folder, const NamedFiles &files) {
  makeFolder(folder);
  std::error_code error;
  // Write tokenizer.json last, so that a reader never finds it without its companion files.
  for (const auto &[name, bytes] : files)
    if (name != "tokenizer.json")
      writeFileAtomically(folder / name, bytes);
  for (const char *name : companionFiles)
    if (!files.contains(name))
      fs::remove(folder / name, error);
  writeFileAtomically(folder / "tokenizer.json", files.at("tokenizer.json"));
  fs::remove(folder / runFiles::tokenizer, error);
}

} // namespace gptc
