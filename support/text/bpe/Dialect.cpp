// Accepts only constructs known to mean the same in both engines, plus a few that it rewrites.
#include "support/text/bpe/Dialect.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

#include <cctype>
#include <utility>

namespace gptc::bpe {

namespace {

/// Unicode's White_Space. PCRE2's \s also has U+180E.
constexpr std::string_view whiteSpace =
    R"(\t-\r \x{85}\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000})";

/// What Unicode 15 and 16 added to each category. Oniguruma knows them; PCRE2 10.42 does not.
constexpr std::pair<std::string_view, std::string_view> recentCharacters[] = {
    {"Lu", R"(\x{1C89}\x{A7CB}-\x{A7CC}\x{A7DA}\x{A7DC}\x{10D50}-\x{10D65})"},
    {"Ll", R"(\x{1C8A}\x{A7CD}\x{A7DB}\x{10D70}-\x{10D85}\x{1DF25}-\x{1DF2A})"},
    {"Lm",
     R"(\x{10D4E}\x{10D6F}\x{16D40}-\x{16D42}\x{16D6B}-\x{16D6C}\x{1E030}-\x{1E06D}\x{1E4EB})"},
    {"Lo",
     R"(\x{105C0}-\x{105F3}\x{10D4A}-\x{10D4D}\x{10D4F}\x{10EC2}-\x{10EC4}\x{1123F}-\x{11240})"
     R"(\x{11380}-\x{11389}\x{1138B}\x{1138E}\x{11390}-\x{113B5}\x{113B7}\x{113D1}\x{113D3})"
     R"(\x{11BC0}-\x{11BE0}\x{11F02}\x{11F04}-\x{11F10}\x{11F12}-\x{11F33}\x{1342F})"
     R"(\x{13441}-\x{13446}\x{13460}-\x{143FA}\x{16100}-\x{1611D}\x{16D43}-\x{16D6A}\x{18CFF})"
     R"(\x{1B132}\x{1B155}\x{1E4D0}-\x{1E4EA}\x{1E5D0}-\x{1E5ED}\x{1E5F0}\x{2B739})"
     R"(\x{2EBF0}-\x{2EE5D}\x{31350}-\x{323AF})"},
    {"M", R"(\x{897}\x{CF3}\x{ECE}\x{10D69}-\x{10D6D}\x{10EFC}-\x{10EFF}\x{11241})"
          R"(\x{113B8}-\x{113C0}\x{113C2}\x{113C5}\x{113C7}-\x{113CA}\x{113CC}-\x{113D0}\x{113D2})"
          R"(\x{113E1}-\x{113E2}\x{11F00}-\x{11F01}\x{11F03}\x{11F34}-\x{11F3A}\x{11F3E}-\x{11F42})"
          R"(\x{11F5A}\x{13440}\x{13447}-\x{13455}\x{1611E}-\x{1612F}\x{1E08F}\x{1E4EC}-\x{1E4EF})"
          R"(\x{1E5EE}-\x{1E5EF})"},
    {"N", R"(\x{10D40}-\x{10D49}\x{116D0}-\x{116E3}\x{11BF0}-\x{11BF9}\x{11F50}-\x{11F59})"
          R"(\x{16130}-\x{16139}\x{16D70}-\x{16D79}\x{1CCF0}-\x{1CCF9}\x{1D2C0}-\x{1D2D3})"
          R"(\x{1E4F0}-\x{1E4F9}\x{1E5F1}-\x{1E5FA})"},
    {"P", R"(\x{1B4E}-\x{1B4F}\x{1B7F}\x{10D6E}\x{113D4}-\x{113D5}\x{113D7}-\x{113D8})"
          R"(\x{11B00}-\x{11B09}\x{11BE1}\x{11F43}-\x{11F4F}\x{16D6D}-\x{16D6F}\x{1E5FF})"},
    {"S",
     R"(\x{2427}-\x{2429}\x{2FFC}-\x{2FFF}\x{31E4}-\x{31E5}\x{31EF}\x{10D8E}-\x{10D8F})"
     R"(\x{1CC00}-\x{1CCEF}\x{1CD00}-\x{1CEB3}\x{1F6DC}\x{1F774}-\x{1F776}\x{1F77B}-\x{1F77F})"
     R"(\x{1F7D9}\x{1F8B2}-\x{1F8BB}\x{1F8C0}-\x{1F8C1}\x{1FA75}-\x{1FA77}\x{1FA87}-\x{1FA89})"
     R"(\x{1FA8F}\x{1FAAD}-\x{1FAAF}\x{1FABB}-\x{1FABF}\x{1FAC6}\x{1FACE}-\x{1FACF})"
     R"(\x{1FADA}-\x{1FADC}\x{1FADF}\x{1FAE8}-\x{1FAE9}\x{1FAF7}-\x{1FAF8}\x{1FBCB}-\x{1FBEF})"},
};

std::string recentMembersOf(std::string_view category) {
  std::string members;
  for (const auto &[name, ranges] : recentCharacters)
    if (!category.empty() && name.starts_with(category))
      members += ranges;
  return members;
}

class Translator {
public:
  Translator(std::string_view pattern, const std::string &origin) : rest(pattern), origin(origin) {}

  std::string run() {
    while (!rest.empty()) {
      if (rest.front() == '\\')
        escape();
      else if (inClass)
        classMember();
      else
        operation();
    }
    return result;
  }

private:
  void escape() {
    const char letter = rest.size() > 1 ? rest[1] : 'Z';
    if (letter == 's')
      replace(2, inClass ? std::string(whiteSpace) : strFormat("[{}]", whiteSpace));
    else if (letter == 'S')
      replace(2, inClass ? R"(\P{White_Space})" : strFormat("[^{}]", whiteSpace));
    else if (letter == 'u' && rest.size() >= 6)
      replace(6, strFormat("\\x{{{}}}", rest.substr(2, 4)));
    else if (letter == 'p' || letter == 'P')
      property();
    else if (rest.starts_with("\\x{"))
      copy(braced());
    else if (!std::isalnum(static_cast<unsigned char>(letter)) ||
             std::string_view("dDrntf").find(letter) != std::string_view::npos)
      copy(2);
    else
      refuse(2);
  }

  void property() {
    const size_t length = braced();
    const std::string_view name = rest.substr(3, length - 4);
    if (ignoresCase || name.starts_with('^'))
      refuse(length);
    const std::string recent = recentMembersOf(name);
    if (const bool negated = rest[1] == 'P'; !recent.empty() && !(inClass && negated)) {
      const std::string members = strFormat("\\p{{{}}}{}", name, recent);
      return replace(length, inClass ? members : strFormat("{}{}]", negated ? "[^" : "[", members));
    }
    // PCRE2 reads a bare script name as Script_Extensions, so ask for Script with "sc:".
    const bool category = name.size() <= 2 && name != "Yi";
    replace(length, strFormat("{}{}{}}}", rest.substr(0, 3), category ? "" : "sc:", name));
  }

  size_t braced() const {
    if (rest.size() < 4 || rest[2] != '{' || rest.find('}') == std::string_view::npos)
      refuse(2);
    return rest.find('}') + 1;
  }

  void classMember() {
    if (rest.starts_with('[') || rest.starts_with("&&"))
      refuse(2);
    inClass = rest.front() != ']';
    copy(1);
  }

  void operation() {
    if (rest.starts_with("(?")) {
      group();
    } else if (rest.starts_with("(*") || rest.starts_with('^') || rest.starts_with("{,") ||
               rest.starts_with("[]") || rest.starts_with("[^]")) {
      refuse(2);
    } else if (rest.starts_with('{')) {
      // Oniguruma reads {m,n}+ and {n}? as two repetitions.
      const size_t end = std::min(rest.find_first_not_of("0123456789,", 1), rest.size());
      const std::string_view after = rest.substr(end);
      if (after.starts_with("}+") || (after.starts_with("}?") && rest.find(',') > end))
        refuse(end + 2);
      copy(end);
    } else {
      inClass = rest.front() == '[';
      depth += (rest.front() == '(') - (rest.front() == ')');
      if (depth < ignoresCase)
        ignoresCase = 0;
      copy(1);
    }
  }

  void group() {
    ++depth;
    if (rest.starts_with("(?i:") && !ignoresCase)
      ignoresCase = depth;
    for (const std::string_view opening : {"(?:", "(?i:", "(?=", "(?!", "(?>", "(?<=", "(?<!"})
      if (rest.starts_with(opening))
        return copy(opening.size());
    refuse(4);
  }

  void copy(size_t length) { replace(length, std::string(rest.substr(0, length))); }
  void replace(size_t length, const std::string &text) {
    result += text;
    rest.remove_prefix(length);
  }
  [[noreturn]] void refuse(size_t length) const {
    throw InputError(strFormat("{}: '{}' in the pre-tokenizer's pattern is not supported", origin,
                               rest.substr(0, length)));
  }

  std::string_view rest;
  const std::string &origin;
  std::string result;
  bool inClass = false;
  int depth = 0;
  int ignoresCase = 0; ///< The depth of the outermost open case-insensitive group, or 0.
};

} // namespace

std::string translateOniguruma(std::string_view pattern, const std::string &origin) {
  constexpr size_t longest = 4096;
  if (pattern.size() > longest)
    throw InputError(strFormat("{}: the pre-tokenizer's pattern has {} bytes, and the limit is {}",
                               origin, pattern.size(), longest));
  return Translator(pattern, origin).run();
}

} // namespace gptc::bpe
