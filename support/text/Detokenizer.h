// Turns tokens into text as they are generated.
#pragma once

#include "support/text/Tokenizer.h"

namespace gptc {

/// The pieces add up to the text that the `tokenizers` library decodes from all the ids at once,
/// except that a byte or byte-level tokenizer's bytes are passed on even if they are not UTF-8.
class Detokenizer {
public:
  /// The tokens either open a text or continue one, and only an opening loses the space that the
  /// tokenizer starts a text with.
  Detokenizer(Tokenizer tokenizer, bool opens);

  /// The text that `token` settles, which may be empty.
  std::string push(int32_t token);
  /// The text that is still held back.
  std::string finish() { return settle(""); }

private:
  std::string settle(const std::string &next);

  Tokenizer tokenizer;
  bool stripsSpace;
  std::string bytes; ///< A run of fallback bytes, which is valid or invalid only as a whole.
};

} // namespace gptc
