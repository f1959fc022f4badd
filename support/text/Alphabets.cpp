// The `byte` and `char` tokenizers. A newline ends a document in both.
#include "support/text/Alphabets.h"

#include "support/base/Digest.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/text/ByteLevel.h"
#include "support/text/Export.h"

#include <cstdio>

namespace gptc {

namespace {

/// Calls `visit(codePoint, byteOffset)`.
template <typename Visit>
void forEachCodePoint(std::string_view text, const TextLocation &location, Visit visit) {
  for (std::string_view rest = text; !rest.empty();) {
    const int64_t offset = location.offset + (text.size() - rest.size());
    const char32_t point = takeCodePoint(rest);
    if (point == codePoints)
      requireUtf8(text, location);
    if (point == 0)
      throw InputError(strFormat("{}: byte {} is zero, which the char tokenizer does not take; "
                                 "remove it, or use the byte tokenizer",
                                 location.name(), offset));
    visit(point, offset);
  }
}

std::string describe(char32_t point) {
  const std::string code = strFormat("U+{:04X}", static_cast<unsigned>(point));
  const bool control = point < 0x20 || (point >= 0x7F && point < 0xA0);
  return control ? code : strFormat("'{}' ({})", toUtf8(point), code);
}

class ByteCodec final : public Codec {
public:
  ByteCodec() {
    kind = "byte";
    size = 256;
    fingerprint = Digest().add(kind).value();
    endOfDocument = '\n';
  }

  std::unique_ptr<Encoder> makeEncoder() const override { return std::make_unique<Widener>(); }
  std::string decode(int64_t token) const override { return {static_cast<char>(token)}; }
  size_t lastCut(std::string_view text, size_t) const override { return text.size() - 1; }

  NamedFiles huggingFaceFiles() const override {
    std::vector<std::string> spellings(size);
    for (int byte = 0; byte < size; ++byte)
      spellings[byte] = spellByte(byte);
    return {{"tokenizer.json", describeAlphabet(spellings, Spelling::ByteLevel)}};
  }

private:
  struct Widener final : Encoder {
    void encode(std::string_view text, const TextLocation &, bool,
                std::vector<int32_t> &ids) override {
      const auto *bytes = reinterpret_cast<const unsigned char *>(text.data());
      ids.insert(ids.end(), bytes, bytes + text.size());
    }
  };
};

class CharacterCodec final : public Codec {
public:
  explicit CharacterCodec(const std::set<char32_t> &alphabet) : idOf(*alphabet.rbegin() + 1, -1) {
    kind = "char";
    Digest digest;
    digest.add(kind);
    for (const char32_t point : alphabet) {
      idOf[point] = static_cast<int32_t>(size++);
      characters.push_back(toUtf8(point));
      digest.add(point);
    }
    fingerprint = digest.value();
    if (alphabet.contains('\n'))
      endOfDocument = idOf['\n'];
  }

  std::unique_ptr<Encoder> makeEncoder() const override { return std::make_unique<Lookup>(idOf); }
  std::string decode(int64_t token) const override { return characters.at(token); }
  size_t lastCut(std::string_view text, size_t from) const override {
    return lastCharacterStart(text, from);
  }
  NamedFiles huggingFaceFiles() const override {
    return {{"tokenizer.json", describeAlphabet(characters, Spelling::Plain)}};
  }

private:
  struct Lookup final : Encoder {
    explicit Lookup(const std::vector<int32_t> &idOf) : idOf(idOf) {}

    void encode(std::string_view text, const TextLocation &location, bool,
                std::vector<int32_t> &ids) override {
      forEachCodePoint(text, location, [&](char32_t point, int64_t offset) {
        if (point >= idOf.size() || idOf[point] < 0)
          throw InputError(
              strFormat("{}: the character {} at byte {} is not in the model's alphabet; remove it",
                        location.name(), describe(point), offset));
        ids.push_back(idOf[point]);
      });
    }

    const std::vector<int32_t> &idOf;
  };

  std::vector<int32_t> idOf; ///< By code point; -1 for none.
  std::vector<std::string> characters;
};

} // namespace

std::shared_ptr<const Codec> makeByteCodec() { return std::make_shared<ByteCodec>(); }

std::shared_ptr<const Codec> makeCharacterCodec(const std::set<char32_t> &alphabet) {
  if (alphabet.empty())
    throw InputError("the char tokenizer's alphabet is empty");
  if (alphabet.size() > 65536)
    throw InputError(strFormat(
        "the text has {} different characters, and the limit is 65,536; use the byte tokenizer",
        formatCount(std::ssize(alphabet))));
  return std::make_shared<CharacterCodec>(alphabet);
}

void AlphabetBuilder::add(std::string_view text, const TextLocation &location) {
  forEachCodePoint(text, location, [&](char32_t point, int64_t) {
    if (!seen[point]) {
      seen[point] = true;
      found.insert(point);
    }
  });
}

std::string AlphabetBuilder::text() const {
  std::string text;
  for (const char32_t point : found)
    text += toUtf8(point);
  return text;
}

size_t lastCharacterStart(std::string_view text, size_t) {
  return previousCodePoint(text, text.size());
}

} // namespace gptc
