#include "support/text/Detokenizer.h"

#include "support/text/Codec.h"

#include <utility>

namespace gptc {

Detokenizer::Detokenizer(Tokenizer tokenizer, bool opens)
    : tokenizer(std::move(tokenizer)),
      stripsSpace(opens && this->tokenizer.codec().stripsFirstSpace) {}

std::string Detokenizer::push(int32_t token) {
  if (!tokenizer.codec().isFallbackByte(token))
    return settle(tokenizer.decode(token));
  bytes += tokenizer.decode(token);
  return "";
}

std::string Detokenizer::settle(const std::string &next) {
  std::string text = std::exchange(bytes, "");
  if (const size_t count = text.size(); validUtf8Bytes(text) < count) {
    text.clear();
    for (size_t i = 0; i < count; ++i)
      text += "\uFFFD";
  }
  text += next;
  if (!text.empty() && std::exchange(stripsSpace, false) && text.front() == ' ')
    text.erase(0, 1);
  return text;
}

} // namespace gptc
