// Splits text into the pieces within which tokens merge.
#pragma once

#include "support/text/bpe/Definition.h"
#include "support/text/bpe/Regex.h"

#include <functional>

namespace gptc::bpe {

constexpr const char *digitPattern = R"(\p{N})", *digitsPattern = R"(\p{N}+)";
constexpr const char *gpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char *llama3Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char *qwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
/// Qwen2's, with marks counted as letters.
constexpr const char *markedWordsPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
    R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char *o200kPattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
/// These three follow each other. Their files have the line breaks themselves, and not escapes.
constexpr const char *threeDigitsPattern = R"(\p{N}{1,3})";
constexpr const char *hanAndKanaPattern = "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+";
constexpr const char *punctuatedWordsPattern =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|)"
    "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|"
    "\\s*[\r\n]+|\\s+(?!\\S)|\\s+";

class Splitter {
public:
  Splitter(const std::vector<Split> &splits, const std::string &origin);

  /// Whether the word pattern is one of those above, and only splits at runs precede it.
  bool hasKnownPattern() const { return familiar; }

  /// One thread's working state.
  class Worker {
  public:
    using Visit = std::function<void(std::string_view piece)>;
    explicit Worker(const Splitter &splitter);

    void split(std::string_view text, const Visit &visit) { split(text, 0, visit); }

  private:
    void split(std::string_view text, size_t index, const Visit &visit);

    const Splitter &splitter;
    std::vector<std::optional<Matcher>> matchers;
    std::string prefixed;
  };

private:
  struct Step {
    Split split;
    std::optional<Regex> regex;
  };

  std::vector<Step> steps;
  bool familiar = false;
};

} // namespace gptc::bpe
