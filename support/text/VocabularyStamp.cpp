#include "support/text/VocabularyStamp.h"

#include "support/base/Digest.h"
#include "support/base/Format.h"
#include "support/text/TokenWriter.h"

#include <sstream>

namespace gptc {

static constexpr const char *stampMark = "gptc-vocabulary";

VocabularyStamp VocabularyStamp::of(const Tokenizer &tokenizer, int64_t size) {
  Digest digest;
  for (int64_t id = 0; id < size; ++id)
    digest.add(tokenizer.decode(id));
  return {size, digest.value()};
}

std::optional<VocabularyStamp> VocabularyStamp::read(std::string_view bytes) {
  constexpr size_t longest = 64;
  return parse(std::string(bytes.substr(tokenFileNoteOffset, longest)));
}

std::optional<VocabularyStamp> VocabularyStamp::parse(const std::string &text) {
  std::istringstream note(text);
  std::string mark;
  VocabularyStamp stamp{};
  if (note >> mark >> stamp.size >> std::hex >> stamp.digest && mark == stampMark)
    return stamp;
  return std::nullopt;
}

std::string VocabularyStamp::print() const {
  return strFormat("{} {} {:x}", stampMark, size, digest);
}

} // namespace gptc
