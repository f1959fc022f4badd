// A BPE tokenizer as its files describe it, checked and free of their syntax.
#pragma once

#include "support/text/Codec.h"
#include "support/text/bpe/SentencePiece.h"

#include <array>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>

namespace gptc::bpe {

struct AddedToken {
  std::string content;
  int32_t id = 0;
  bool singleWord = false, stripsLeft = false, stripsRight = false, normalized = false;
  bool special = false;
};

/// One step of the splitting that precedes merging.
struct Split {
  std::string pattern; ///< In Oniguruma's syntax. An empty one matches nowhere.
  bool keepsMatches = true, keepsGaps = true;
  bool prefixesSpace = false; ///< Prepend a space to each input piece that does not start with one.
};

struct Merge {
  int32_t left, right, result;
};

struct Definition {
  std::string origin;
  /// If absent, the tokenizer is byte-level. If present, `idOfByte` has its fallback tokens.
  std::optional<SentencePiece> sentencePiece;
  std::vector<std::string> bytesOf;    ///< By id; empty for an id that is not used.
  std::vector<int32_t> wholeWords;     ///< With `ignore_merges`: the ids that a piece may equal.
  std::array<int32_t, 256> idOfByte{}; ///< -1 for a byte that the vocabulary lacks.
  std::vector<Merge> merges;           ///< By rank.
  /// The id for a byte or a character that has no other; if -1, it is dropped.
  int32_t unknown = -1;
  bool fusesUnknown = false;
  bool nfc = false;
  std::vector<Split> splits;
  std::vector<AddedToken> added;
  std::vector<int32_t> prefix, suffix;
  std::optional<int32_t> endOfDocument;
  std::string endName;
};

/// Builds the definition from a `tokenizer.json`. The end-of-document token is the first of
/// `endNames` that the tokenizer has.
Definition define(const nlohmann::json &document, const std::string &origin,
                  const std::vector<std::string> &endNames);

std::shared_ptr<const Codec> makeCodec(Definition definition, NamedFiles files);

/// `file` holds `bytes`, which parse as `document`: a `tokenizer.json` or a `vocab.json`.
std::shared_ptr<const Codec> load(const std::filesystem::path &file, const std::string &bytes,
                                  nlohmann::json document);

} // namespace gptc::bpe
