// The places that no merge of SentencePiece's BPE can cross.
#pragma once

#include "support/text/bpe/Definition.h"

#include <functional>

namespace gptc::bpe {

/// Such a tokenizer merges a whole document as one piece. Splitting it at its seams gives the same
/// ids from short pieces, which repeat. Keeps a reference to the definition.
class Seams {
public:
  explicit Seams(const Definition &definition);

  /// Whether there is a seam between two characters, neither of which is `spaceMark`.
  bool separates(char32_t left, char32_t right) const;
  /// `text` is valid UTF-8, is not empty, and has no `spaceMark`.
  void split(std::string_view text, const std::function<void(std::string_view)> &visit) const;

private:
  const SentencePiece &form;
  /// By a hash of the characters that meet in each merge. A collision only hides a seam.
  std::vector<bool> joined;
  /// Whether each character outside the vocabulary becomes tokens that never merge.
  bool strangersSeparate;
};

} // namespace gptc::bpe
