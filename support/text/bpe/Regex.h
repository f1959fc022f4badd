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
  /// A `Foreign` pattern comes from a file, and is stopped if it takes too long.
  enum class Trust { Own, Foreign };

  /// In PCRE2's syntax. Throws `InputError`, naming `origin`, also if it could match nothing.
  explicit Regex(const std::string &pattern, Trust trust = Trust::Own, std::string origin = "gptc");

private:
  friend class Matcher;

  std::shared_ptr<pcre2_real_code_8> code;
  Trust trust;
  bool compiled = false; ///< To machine code.
  std::string origin;
};

/// For use on the thread that made it.
class Matcher {
public:
  explicit Matcher(const Regex &regex);

  /// The first match that starts at `from` or later. Throws `InputError` if the pattern runs away.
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
