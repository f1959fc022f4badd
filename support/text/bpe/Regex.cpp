// PCRE2 limits the backtracking of one attempt, but not the sum over a text. So a foreign pattern
// is tried at one position at a time, against a budget of processor time.
#include "support/text/bpe/Regex.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Utf8.h"

#include <ctime>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace gptc::bpe {

static std::string describe(int error) {
  PCRE2_UCHAR text[200] = {};
  pcre2_get_error_message(error, text, sizeof text);
  return reinterpret_cast<const char *>(text);
}

static double threadSeconds() {
  timespec now{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

Regex::Regex(const std::string &pattern, Trust trust, std::string origin)
    : trust(trust), origin(std::move(origin)) {
  // In Oniguruma, $ is the end of any line, and only a line feed ends one.
  const std::string source =
      "(*LF)(*LIMIT_HEAP=65536)" + std::string(trust == Trust::Own ? "" : "(?m)") + pattern;
  int error = 0;
  size_t offset = 0;
  code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                           PCRE2_UTF | PCRE2_UCP | (trust == Trust::Own ? 0 : PCRE2_ANCHORED),
                           &error, &offset, nullptr),
             pcre2_code_free);
  if (!code)
    throw InputError(strFormat("{}: the pre-tokenizer's pattern cannot be used: {}", this->origin,
                               describe(error)));
  uint32_t matchesEmpty = 0;
  pcre2_pattern_info(code.get(), PCRE2_INFO_MATCHEMPTY, &matchesEmpty);
  if (matchesEmpty)
    throw InputError(strFormat(
        "{}: the pre-tokenizer's pattern can match the empty string, which is not supported",
        this->origin));
  compiled = pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE) == 0;
}

/// A match context with the highest match limit. `Own` patterns take linear time, and a long run of
/// one character must not hit the limit.
static pcre2_match_context *unlimited() {
  static pcre2_match_context *const context = [] {
    pcre2_match_context *made = pcre2_match_context_create(nullptr);
    pcre2_set_match_limit(made, INT32_MAX);
    return made;
  }();
  return context;
}

Matcher::Matcher(const Regex &regex)
    : regex(regex), data(pcre2_match_data_create(1, nullptr), pcre2_match_data_free),
      bounds(pcre2_get_ovector_pointer(data.get())) {
  if (regex.trust == Regex::Trust::Foreign)
    startSeconds = threadSeconds();
}

std::optional<std::string_view> Matcher::attempt(std::string_view text, size_t from) {
  const int status = (regex.compiled ? pcre2_jit_match : pcre2_match)(
      regex.code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
      PCRE2_NO_UTF_CHECK, data.get(), regex.trust == Regex::Trust::Own ? unlimited() : nullptr);
  if (status >= 0)
    return text.substr(bounds[0], bounds[1] - bounds[0]);
  if (status != PCRE2_ERROR_NOMATCH)
    throw InputError(strFormat("{}: the pre-tokenizer's pattern backtracks too much on this text "
                               "({}); simplify the pattern",
                               regex.origin, describe(status)));
  return std::nullopt;
}

void Matcher::checkPace() {
  constexpr double graceSeconds = 1, secondsPerByte = 1e-5;
  if (threadSeconds() - startSeconds > graceSeconds + secondsPerByte * bytesPassed)
    throw InputError(strFormat("{}: the pre-tokenizer's pattern backtracks too much on this text "
                               "(under 100 kB a second); simplify the pattern",
                               regex.origin));
}

std::optional<std::string_view> Matcher::find(std::string_view text, size_t from) {
  if (regex.trust == Regex::Trust::Own)
    return from < text.size() ? attempt(text, from) : std::nullopt;
  for (; from < text.size(); ++from, ++bytesPassed) {
    if (isContinuation(text[from]))
      continue;
    if (++attempts % 32 == 0)
      checkPace();
    if (const std::optional<std::string_view> match = attempt(text, from)) {
      bytesPassed += std::ssize(*match);
      return match;
    }
  }
  return std::nullopt;
}

} // namespace gptc::bpe
