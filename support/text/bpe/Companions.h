// The files beside a tokenizer.json, and what `AutoTokenizer` makes of them.
#pragma once

#include "support/text/Codec.h"
#include "support/text/bpe/Node.h"

#include <filesystem>

namespace gptc::bpe {

/// Failures throw `InputError`.
class Companions {
public:
  /// `file` is the tokenizer.json or the vocab.json.
  explicit Companions(const std::filesystem::path &file);

  /// Whether it is a run's own copy, whose tokenizer.json gave the ids that the run was trained on.
  /// Then the other files add no tokens, and nothing in them is refused.
  bool isRunsCopy() const { return runsCopy; }
  /// The class that transformers would build, less any "Fast"; empty if nothing says.
  const std::string &className() const { return tokenizerClass; }
  /// tokenizer_config.json; null if there is none.
  Node config() { return (*this)[configFile]; }

  /// Changes a tokenizer.json so that it gives the ids by itself, and returns whether it had to.
  bool applyTo(nlohmann::json &document, const std::string &origin);
  /// Refuses settings under which transformers 4 and 5 put different tokens around a text.
  void requireSameFraming(const Codec &codec);
  /// The token with a role such as `eos_token`: a string or an object.
  Node role(const char *key);

  NamedFiles files; ///< With the class's defaults written out.

private:
  static constexpr const char *configFile = "tokenizer_config.json";

  /// Null for a file that is not there.
  Node operator[](const std::string &name);
  void writeOut(const nlohmann::json &missing, const nlohmann::json &settled);
  std::vector<Node> specialTokens();
  void addTokens(nlohmann::json &document, const std::string &origin);
  void applyPrefixSpace(nlohmann::json &document);

  std::filesystem::path folder;
  std::map<std::string, nlohmann::json> parsed;
  std::string tokenizerClass;
  bool runsCopy = false;
};

/// Of a token that is a string or an object.
const std::string &contentOf(const Node &token);

} // namespace gptc::bpe
