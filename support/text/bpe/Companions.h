// The files beside a tokenizer.json, interpreted as `AutoTokenizer` interprets them.
#pragma once

#include "support/text/Codec.h"
#include "support/text/bpe/Node.h"
#include "support/text/bpe/SentencePiece.h"

#include <filesystem>

namespace gptc::bpe {

/// Failures throw `InputError`.
class Companions {
public:
  /// `file` is the tokenizer.json or the vocab.json.
  explicit Companions(const std::filesystem::path &file);

  /// Whether this is a run's own copy, whose tokenizer.json gave the ids that the run was trained
  /// on. In that case the companion files add no tokens, and nothing in them is refused.
  bool isRunsCopy() const { return runsCopy; }
  /// The class that transformers would build, without the suffix "Fast"; empty if no file names it.
  const std::string &className() const { return tokenizerClass; }
  /// tokenizer_config.json; null if there is none.
  Node config() { return (*this)[configFile]; }

  /// Folds the companion files' settings into the tokenizer.json `document`, so that it alone gives
  /// the right ids. Returns whether it changed.
  bool applyTo(nlohmann::json &document, const std::string &origin);
  /// Refuses settings under which transformers 4 and 5 put different tokens around a text.
  void requireSameFraming(const Codec &codec);
  /// The token with a role such as `eos_token`: a string or an object.
  Node role(const char *key);

  NamedFiles files; ///< The files' contents, with the class's defaults made explicit.

private:
  static constexpr const char *configFile = "tokenizer_config.json";

  /// The parsed companion file `name`; null if it does not exist.
  Node operator[](const std::string &name);
  void writeOut(const nlohmann::json &missing, const nlohmann::json &settled);
  std::vector<Node> specialTokens();
  void addTokens(nlohmann::json &document, const std::string &origin);
  void applyPrefixSpace(nlohmann::json &document);
  void applyMetaspace(nlohmann::json &document, const SentencePiece &form);
  void applyBosFlag(nlohmann::json &document, const std::string &origin);

  std::filesystem::path folder;
  std::map<std::string, nlohmann::json> parsed;
  std::string tokenizerClass;
  bool runsCopy = false;
};

/// The text of a token, which is written as a string or as an object with `content`.
const std::string &contentOf(const Node &token);

} // namespace gptc::bpe
