// A cut is safe if it is safe for each stage.
//
// Splitting. In the known patterns (see `Splitter::hasKnownPattern`), no match contains a letter
// followed by a non-letter other than a mark or an apostrophe, a digit followed by a non-digit, or
// anything but white space followed by a space. So a piece always ends at such a place. A match
// attempt that reaches it fails just as at the end of the text, since only white space has a
// lookahead, and no pattern has a lookbehind. Later steps see one piece at a time.
//
// SentencePiece's BPE has no pattern, so the cut must be one of its seams. It may not follow an
// added token either, since the text there may gain a space, and the text after a cut does not.
//
// Added tokens. No token may contain the two bytes around the cut. A token that looks at its
// neighbour may not end or start there. White space that a token strips cannot end at the cut.
//
// NFC. Normalization leaves both characters unchanged, and neither combines with a neighbour: the
// first is not a mark or a Hangul jamo, and the second is not a letter, a mark or one of <, = and
// >, which combine with a stroke.
#include "support/text/bpe/Cuts.h"

#include "support/text/bpe/Nfc.h"

#include <algorithm>

namespace gptc::bpe {

static size_t pairOf(int first, int second) { return (first & 0xFF) << 8 | (second & 0xFF); }

static std::string boundaryPattern(const Definition &definition) {
  const std::string beforeSpace = R"(^(?![\x{1100}-\x{11FF}])(?:[\p{L}\p{N}\p{P}\p{S}] )";
  // With a prefix space, cut only before a space, or the second part would gain one.
  if (std::ranges::any_of(definition.splits, &Split::prefixesSpace))
    return beforeSpace + ")";
  return beforeSpace + R"(|[\p{L}\p{N}](?!')[\t\n\r\p{P}$+^`|~]|\p{L}[0-9]))";
}

Cuts::Cuts(const Definition &definition, const Splitter &splitter,
           const std::optional<Seams> &seams)
    : seams(seams), possible(seams || splitter.hasKnownPattern()), nfc(definition.nfc),
      boundary(boundaryPattern(definition)) {
  for (const AddedToken &token : definition.added) {
    guard(token, token.content);
    if (seams)
      guard(token, withSpaces(token.content));
  }
}

void Cuts::guard(const AddedToken &token, const std::string &content) {
  for (size_t i = 1; i < content.size(); ++i)
    guarded.set(pairOf(content[i - 1], content[i]));
  for (int other = 0; other < 256 && (token.singleWord || token.stripsRight || seams); ++other) {
    guarded.set(pairOf(content.back(), other));
    if (token.singleWord)
      guarded.set(pairOf(other, content.front()));
  }
}

size_t Cuts::last(std::string_view text, size_t from) const {
  Matcher matcher(boundary);
  for (size_t cut = text.size() - 1; possible && cut > 0 && cut + 4 > from; --cut) {
    if (isContinuation(text[cut]) || guarded[pairOf(text[cut - 1], text[cut])])
      continue;
    const size_t start = previousCodePoint(text, cut);
    std::string_view before = text.substr(start, cut - start), after = text.substr(cut);
    const char32_t left = takeCodePoint(before), right = takeCodePoint(after);
    if (left == codePoints || !before.empty() || right == codePoints)
      continue;
    if (seams && (left == spaceMarkPoint || !seams->separates(left, right)))
      continue;
    const std::string_view pair = text.substr(start, text.size() - after.size() - start);
    if (matcher.find(pair) && (!nfc || toNfc(pair) == pair))
      return cut;
  }
  return 0;
}

} // namespace gptc::bpe
