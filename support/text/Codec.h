// What each kind of tokenizer implements. Code outside support/text uses `Tokenizer`.
#pragma once

#include "support/base/Utf8.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace gptc {

/// The contents of files, by name.
using NamedFiles = std::map<std::string, std::string>;

/// One thread's working state. It must not outlive its codec.
class Encoder {
public:
  virtual ~Encoder() = default;
  /// Appends the ids of a text that `opens` a document, or else follows a cut in one. Throws
  /// `InputError`.
  virtual void encode(std::string_view text, const TextLocation &location, bool opens,
                      std::vector<int32_t> &ids) = 0;
};

class Codec {
public:
  virtual ~Codec() = default;

  virtual std::unique_ptr<Encoder> makeEncoder() const = 0;
  virtual std::string decode(int64_t token) const = 0;
  /// Whether `token` stands for one byte of a character that the vocabulary lacks.
  virtual bool isFallbackByte(int32_t /*token*/) const { return false; }
  /// Finds the last safe cut, not before `from`: a position where encoding the two sides separately
  /// gives the same ids as encoding the whole, whatever follows `text`. Returns 0 if none is known.
  /// `text` need not be valid UTF-8.
  virtual size_t lastCut(std::string_view text, size_t from) const = 0;
  /// A `tokenizer.json`, and any files that belong with it.
  virtual NamedFiles huggingFaceFiles() const = 0;

  /// Appends the ids of part of a document. Adds `prefix` if the part `opens` the document and
  /// `suffix` if it `closes` it, unless the text already contains those tokens there.
  void encodeWithSpecialTokens(Encoder &encoder, std::string_view text,
                               const TextLocation &location, bool opens, bool closes,
                               std::vector<int32_t> &ids) const {
    const size_t start = ids.size();
    encoder.encode(text, location, opens, ids);
    const std::span<const int32_t> body = std::span(ids).subspan(start);
    const bool opened =
        std::ranges::equal(body.first(std::min(body.size(), prefix.size())), prefix);
    const bool closed = std::ranges::equal(body.last(std::min(body.size(), suffix.size())), suffix);
    if (opens && !opened)
      ids.insert(ids.begin() + static_cast<ptrdiff_t>(start), prefix.begin(), prefix.end());
    if (closes && !closed)
      ids.insert(ids.end(), suffix.begin(), suffix.end());
  }

  const char *kind = "";
  int64_t size = 0;
  uint64_t fingerprint = 0;
  std::optional<int32_t> endOfDocument;
  std::string endName;                 ///< That token as a BPE tokenizer's files spell it.
  std::vector<int32_t> prefix, suffix; ///< Token ids added around every document and prompt.
  bool marksSpaces = false;            ///< Whether it is SentencePiece's kind of BPE.
  bool stripsFirstSpace = false;       ///< Whether a decoded text loses a space at its start.
  bool isQwen2 = false; ///< Whether it splits and merges like transformers' Qwen2Tokenizer.
};

} // namespace gptc
