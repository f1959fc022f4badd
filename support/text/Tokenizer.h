// Text to token ids and back: by byte, by Unicode code point, or by BPE.
#pragma once

#include "support/base/Error.h"

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace gptc {

class Codec;

/// The tokenizer's files may be valid, but are of a kind that gptc does not support.
class UnsupportedTokenizer : public InputError {
public:
  using InputError::InputError;
};

/// Adds the code points of UTF-8 `text` to `alphabet`. Throws `InputError`, naming `origin`.
void collectCharacters(std::string_view text, const std::string &origin,
                       std::set<char32_t> &alphabet);

/// Immutable, and cheap to copy.
class Tokenizer {
public:
  static Tokenizer bytes();
  /// Ids follow the order of the code points. Throws `InputError` if there are over 65,536.
  static Tokenizer characters(const std::set<char32_t> &alphabet);
  /// From a model's or a run's folder, a `tokenizer.json`, a `vocab.json` with `merges.txt` beside
  /// it, or a `vocabulary.json`. Throws `InputError`.
  static Tokenizer load(const std::filesystem::path &path);
  /// Loads the tokenizer in `folder`, if it has one. Throws `InputError` for an unsupported kind.
  static std::optional<Tokenizer> findIn(const std::filesystem::path &folder);
  /// The alphabet that `gptc tokenize --tokenizer char` left beside a token file, if any.
  static std::optional<Tokenizer> findBeside(const std::filesystem::path &tokenFile);

  /// Whether its files are, byte for byte, those that `load(path)` would read.
  bool isCopyOf(const std::filesystem::path &path) const;
  /// Saves the tokenizer in `run`, so that `findIn(run)` loads it without the original files.
  void save(const std::filesystem::path &run) const;
  /// Writes the files for transformers' `AutoTokenizer`. Write the folder's `config.json` first.
  /// `sequence` is the length that the model was trained on.
  void exportTo(const std::filesystem::path &folder, int64_t sequence = 1) const;

  /// "byte", "char" or "bpe".
  const char *kind() const;
  /// The largest id, plus one.
  int64_t size() const;
  /// Whether a model with `vocabulary` tokens can use this tokenizer.
  bool fits(int64_t vocabulary) const;
  /// The token that `data.append_eos` appends. For the byte and char tokenizers it is the newline.
  std::optional<int32_t> endOfDocument() const;
  /// That token, if it means nothing else, so that generation stops on it.
  std::optional<int32_t> endToken() const;
  /// A hash of the tokenizer that is stable across machines, gptc versions and file locations.
  uint64_t fingerprint() const;

  /// Encodes one document or prompt, with any special tokens that the tokenizer puts around it.
  /// Throws `InputError`, naming `origin` and the offset, for text that it cannot encode.
  std::vector<int32_t> encode(std::string_view text, const std::string &origin) const;
  /// Raw bytes, which may be part of a character. `token` is below `size()`.
  std::string decode(int64_t token) const;

  const Codec &codec() const { return *shared; }

private:
  explicit Tokenizer(std::shared_ptr<const Codec> codec) : shared(std::move(codec)) {}

  std::shared_ptr<const Codec> shared;
};

} // namespace gptc
