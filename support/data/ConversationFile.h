// Tokenized conversations, as the Python package writes them. docs/reference/conversations.md has
// the format.
#pragma once

#include "support/data/Strand.h"
#include "support/tensors/Safetensors.h"

#include <set>

namespace gptc {

/// Failures throw `InputError`.
class ConversationFile {
public:
  /// The metadata's key for the `VocabularyStamp` of a file that `gptc tokenize` wrote.
  static constexpr const char *stampKey = "vocabulary";

  /// Whether `bytes`, a whole file, claim to be in this format.
  static bool isOne(std::string_view bytes);

  explicit ConversationFile(const std::filesystem::path &path);

  /// The metadata's value, or nothing.
  std::string note(const std::string &key) const;
  /// Whether each record is a preference pair.
  bool holdsPairs() const { return note("pairs") == "true"; }
  /// The tokens that end the trained turns.
  std::set<int32_t> endTokens() const;
  /// Each record's number of tokens.
  std::span<const int32_t> lengths() const { return numbers("lengths"); }
  /// Where the record came from: "chat.jsonl:7".
  std::string locate(int64_t record) const;

  /// All the records. The result does not need this object.
  Strand open(const IdLimit &limit) const;

private:
  std::span<const int32_t> numbers(const std::string &tensor) const;
  [[noreturn]] void refuse(const std::string &reason) const;

  std::filesystem::path path;
  SafetensorsReader reader;
};

} // namespace gptc
