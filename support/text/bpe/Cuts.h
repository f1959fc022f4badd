// Where a text can be cut without changing its ids.
#pragma once

#include "support/text/bpe/Seams.h"
#include "support/text/bpe/Splitter.h"

#include <bitset>

namespace gptc::bpe {

/// Keeps a reference to `seams`.
class Cuts {
public:
  Cuts(const Definition &definition, const Splitter &splitter, const std::optional<Seams> &seams);

  /// As `Codec::lastCut`.
  size_t last(std::string_view text, size_t from) const;

private:
  void guard(const AddedToken &token, const std::string &content);

  const std::optional<Seams> &seams;
  bool possible, nfc;
  Regex boundary;             ///< Matches the two characters around a cut.
  std::bitset<65536> guarded; ///< Byte pairs that an added token may span or look across.
};

} // namespace gptc::bpe
