// The leftmost match wins; among matches at one position, the longest wins.
#include "support/text/bpe/AddedTokens.h"

#include "support/text/bpe/Regex.h"

#include <algorithm>
#include <span>

namespace gptc::bpe {

static bool isWordCharacter(std::string_view character) {
  static const Regex word(R"([\p{L}\p{Nl}\p{M}\p{Nd}\p{Pc}\x{200C}\x{200D}\x{24B6}-\x{24E9})"
                          R"(\x{1F130}-\x{1F149}\x{1F150}-\x{1F169}\x{1F170}-\x{1F189}])");
  return Matcher(word).find(character).has_value();
}

static bool isWhiteSpace(std::string_view character) {
  static const Regex space(R"([\t-\r\x{85}\p{Z}])");
  return Matcher(space).find(character).has_value();
}

static std::string_view characterBefore(std::string_view text, size_t at) {
  return text.substr(0, at).substr(at ? previousCodePoint(text, at) : 0);
}

static std::string_view characterAt(std::string_view text, size_t at) {
  std::string_view rest = text.substr(at);
  if (!rest.empty())
    takeCodePoint(rest);
  return text.substr(at, text.size() - at - rest.size());
}

AddedTokens::AddedTokens(std::vector<AddedToken> unsorted) : tokens(std::move(unsorted)) {
  std::ranges::sort(tokens, {},
                    [](const AddedToken &each) { return std::tie(each.content, each.id); });
  for (const AddedToken &token : tokens)
    firstBytes.set(static_cast<unsigned char>(token.content.front()));
}

const AddedToken *AddedTokens::longestAt(std::string_view text) const {
  const AddedToken *longest = nullptr;
  std::span<const AddedToken> candidates = tokens;
  for (size_t i = 0; i < text.size() && !candidates.empty(); ++i) {
    const auto byteOf = [i](const AddedToken &token) {
      return i < token.content.size() ? static_cast<unsigned char>(token.content[i]) : -1;
    };
    const int byte = static_cast<unsigned char>(text[i]);
    candidates = {std::ranges::lower_bound(candidates, byte, {}, byteOf),
                  std::ranges::upper_bound(candidates, byte, {}, byteOf)};
    if (!candidates.empty() && candidates.front().content.size() == i + 1)
      longest = &candidates.front();
  }
  return longest;
}

void AddedTokens::extract(std::string_view text, std::vector<int32_t> &ids,
                          const std::function<void(std::string_view)> &visit) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size() && !tokens.empty();) {
    const AddedToken *token =
        firstBytes[static_cast<unsigned char>(text[at])] ? longestAt(text.substr(at)) : nullptr;
    if (!token) {
      ++at;
      continue;
    }
    size_t start = at, end = at += token->content.size();
    if (token->singleWord &&
        (isWordCharacter(characterBefore(text, start)) || isWordCharacter(characterAt(text, end))))
      continue;
    while (token->stripsLeft && start > done && isWhiteSpace(characterBefore(text, start)))
      start -= characterBefore(text, start).size();
    // The text before `done` is white space that an earlier token already stripped.
    if (token->stripsRight)
      for (end = std::max(end, done); isWhiteSpace(characterAt(text, end));)
        end += characterAt(text, end).size();
    if (start > done)
      visit(text.substr(done, start - done));
    ids.push_back(token->id);
    done = end;
  }
  if (done < text.size())
    visit(text.substr(done));
}

} // namespace gptc::bpe
