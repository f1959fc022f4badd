// A file may mark spaces in its normalizer or in its pre-tokenizer, and the two differ in where
// they add a space of their own.
#include "support/text/bpe/SentencePiece.h"

#include "support/text/bpe/Node.h"

#include <algorithm>

namespace gptc::bpe {

namespace {

std::string replaceEach(std::string_view text, std::string_view old, std::string_view with) {
  std::string result;
  result.reserve(text.size());
  for (size_t at = 0; (at = text.find(old)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(with);
    text.remove_prefix(at + old.size());
  }
  return result.append(text);
}

bool hasStep(const std::vector<Node> &steps, std::string_view type) {
  return std::ranges::any_of(steps, [&](const Node &step) { return step["type"].text() == type; });
}

void requireMark(const Node &node) {
  if (node.text() != spaceMark)
    node.unsupported("only U+2581 as the mark of a space");
}

void requireSpace(const Node &pattern) {
  if (pattern["String"].json != " ")
    pattern.unsupported("only the string \" \" here");
}

SentencePiece::Scheme schemeOf(const Node &metaspace) {
  using enum SentencePiece::Scheme;
  const Node scheme = metaspace["prepend_scheme"];
  if (!metaspace["add_prefix_space"].flag(true) || scheme.json == "never")
    return Never;
  scheme.expect(scheme.isNull() || scheme.json == "always" || scheme.json == "first",
                "always, first or never");
  return scheme.json == "first" ? First : Always;
}

void readNormalizer(const std::vector<Node> &steps, SentencePiece &result) {
  for (const Node &step : steps) {
    if (step["type"].text() == "Prepend" && !result.prepends) {
      requireMark(step["prepend"]);
      result.prepends = true;
    } else if (step["type"].text() == "Replace") {
      requireSpace(step["pattern"]);
      requireMark(step["content"]);
      result.replaces = true;
    } else {
      step["type"].unsupported("one Prepend, and Replace, in SentencePiece's BPE");
    }
  }
}

void readPreTokenizer(const std::vector<Node> &steps, SentencePiece &result) {
  bool marked = false;
  for (const Node &step : steps) {
    if (step["type"].text() == "Metaspace" && !std::exchange(marked, true)) {
      requireMark(step["replacement"]);
      result.scheme = schemeOf(step);
      result.splitsAtSpaces = step["split"].flag(true);
    } else if (step["type"].text() == "Split" && result.replaces && !step["invert"].flag()) {
      requireSpace(step["pattern"]); // The normalizer has left none to split at.
    } else {
      step["type"].unsupported("one Metaspace in SentencePiece's BPE");
    }
  }
}

bool stripsFirstSpace(const Node &step) {
  if (step["type"].text() == "Metaspace")
    return schemeOf(step) != SentencePiece::Scheme::Never;
  return step["type"].text() == "Strip" && step["content"].json == " " && step["start"].json != 0;
}

} // namespace

std::string withSpaces(std::string_view text) { return replaceEach(text, spaceMark, " "); }

std::optional<SentencePiece> SentencePiece::read(const Node &root) {
  const std::vector<Node> normalizer = root["normalizer"].steps("normalizers");
  const std::vector<Node> preTokenizer = root["pre_tokenizer"].steps("pretokenizers");
  if (hasStep(preTokenizer, "ByteLevel") ||
      !(hasStep(normalizer, "Replace") || hasStep(preTokenizer, "Metaspace")))
    return std::nullopt;
  SentencePiece result;
  readNormalizer(normalizer, result);
  readPreTokenizer(preTokenizer, result);
  result.stripsFirstSpace =
      root["decoder"].isNull()
          ? result.prepends || result.scheme != Scheme::Never
          : std::ranges::any_of(root["decoder"].steps("decoders"), bpe::stripsFirstSpace);
  return result;
}

std::string SentencePiece::normalize(std::string_view text, bool startsStretch) const {
  std::string result(prepends && startsStretch ? spaceMark : "");
  return replaces ? result.append(replaceEach(text, " ", spaceMark)) : result.append(text);
}

} // namespace gptc::bpe
