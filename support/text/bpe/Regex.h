// Regular expressions over valid UTF-8, through PCRE2.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct pcre2_real_code_8;
struct pcre2_real_match_data_8;

namespace gptc::bpe {

class Regex {
public:
  /// A `Foreign` pattern comes from a user's file, and matching is aborted if it takes too long.
  enum class Trust { Own, Foreign };

  /// `pattern` is in PCRE2's syntax. Throws `InputError`, naming `origin`, if it is invalid or can
  /// match the empty string.
  explicit Regex(const std::string &pattern, Trust trust = Trust::Own, std::string origin = "gptc");

private:
  friend class Matcher;

  std::shared_ptr<pcre2_real_code_8> code;
  Trust trust;
  bool compiled = false; ///< Whether JIT compilation succeeded.
  std::string origin;
};

/// Must be used only on the thread that created it.
class Matcher {
public:
  explicit Matcher(const Regex &regex);

  /// The first match that starts at `from` or later. Throws `InputError` on excessive backtracking.
  std::optional<std::string_view> find(std::string_view text, size_t from = 0);

private:
  std::optional<std::string_view> attempt(std::string_view text, size_t from);
  void checkPace();

  const Regex &regex;
  std::shared_ptr<pcre2_real_match_data_8> data;
  const size_t *bounds;
  int64_t attempts = 0, bytesPassed = 0;
  double startSeconds = 0;
};

} // namespace gptc::bpe
