// A merge across a place joins a token that ends with the character before it to a token that
// starts with the character after it. Where no merge does so, the two sides merge independently.
#include "support/text/bpe/Seams.h"

#include <algorithm>

namespace gptc::bpe {

/// Pairs of ASCII characters have slots of their own, so that other scripts hide none of their
/// seams.
static constexpr size_t asciiSlots = 1 << 14, hashBits = 22;

static size_t slotOfPair(char32_t left, char32_t right) {
  if ((left | right) < 128)
    return left << 7 | right;
  return asciiSlots + ((uint64_t{left} << 21 | right) * 0x9E3779B97F4A7C15 >> (64 - hashBits));
}

Seams::Seams(const Definition &definition)
    : form(*definition.sentencePiece), joined(asciiSlots + (1 << hashBits)),
      // A character that is dropped would let its neighbours meet.
      strangersSeparate(definition.unknown >= 0 || !std::ranges::count(definition.idOfByte, -1)) {
  std::vector<bool> isByte(definition.bytesOf.size());
  for (const int32_t id : definition.idOfByte)
    if (id >= 0)
      isByte[id] = true;
  // A byte's token may also be spelt out in the text, as in <0x0A>.
  const auto spelling = [&](int32_t id) -> std::string_view {
    strangersSeparate = strangersSeparate && !isByte[id] && id != definition.unknown;
    return isByte[id] ? std::string_view("<>") : definition.bytesOf[id];
  };
  for (const Merge &merge : definition.merges) {
    std::string_view left = spelling(merge.left), right = spelling(merge.right);
    left.remove_prefix(previousCodePoint(left, left.size()));
    joined[slotOfPair(takeCodePoint(left), takeCodePoint(right))] = true;
  }
}

bool Seams::separates(char32_t left, char32_t right) const {
  if (form.splitsAtSpaces && right == ' ')
    return true;
  // Two strangers may fuse into one unknown token.
  const int known = (form.idOf(left) >= 0) + (form.idOf(right) >= 0);
  return known == 2 ? !joined[slotOfPair(left, right)] : known == 1 && strangersSeparate;
}

void Seams::split(std::string_view text, const std::function<void(std::string_view)> &visit) const {
  std::string_view rest = text;
  size_t done = 0;
  for (char32_t left = takeValidCodePoint(rest); !rest.empty();) {
    const size_t at = text.size() - rest.size();
    const char32_t right = takeValidCodePoint(rest);
    if (separates(left, right)) {
      visit(text.substr(done, at - done));
      done = at;
    }
    left = right;
  }
  visit(text.substr(done));
}

} // namespace gptc::bpe
