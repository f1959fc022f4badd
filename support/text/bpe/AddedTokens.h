// Finds added tokens, which are taken out of a text before it is split.
#pragma once

#include "support/text/bpe/Definition.h"

#include <bitset>
#include <functional>

namespace gptc::bpe {

class AddedTokens {
public:
  explicit AddedTokens(std::vector<AddedToken> tokens);

  /// In text order, appends each added token's id and calls `visit` for the text between tokens.
  void extract(std::string_view text, std::vector<int32_t> &ids,
               const std::function<void(std::string_view)> &visit) const;

private:
  const AddedToken *longestAt(std::string_view text) const;

  std::vector<AddedToken> tokens; ///< Sorted by content.
  std::bitset<256> firstBytes;
};

} // namespace gptc::bpe
