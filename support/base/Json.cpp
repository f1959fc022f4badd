// Validates a document in a separate pass, because nlohmann's parser silently keeps the last of two
// duplicate keys.
#include "support/base/Json.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Utf8.h"

#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

namespace gptc {

using Json = nlohmann::json;

namespace {

constexpr size_t deepestNesting = 32;

class Checker final : public Json::json_sax_t {
public:
  Checker(std::string_view text, const std::string &origin) : text(text), origin(origin) {}

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t &) override { return true; }
  bool string(string_t &) override { return true; }
  bool binary(binary_t &) override { return true; }
  bool start_object(size_t) override { return enter(); }
  bool start_array(size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t &name) override {
    levels.back().current = name;
    if (levels.back().seen.insert(name).second)
      return true;
    std::vector<std::string> path;
    for (const Level &level : levels)
      if (!level.seen.empty())
        path.push_back(level.current);
    throw InputError(strFormat("{}: '{}' is given twice; keep one", origin, join(path, ".")));
  }

  bool parse_error(size_t position, const std::string &, const Json::exception &error) override {
    const std::string_view before = text.substr(0, std::max<size_t>(position, 1) - 1);
    const size_t line = std::ranges::count(before, '\n') + 1;
    const size_t column = before.size() - (before.rfind('\n') + 1) + 1;
    throw InputError(
        strFormat("{}:{}:{}: {}", origin, line, column, explain(before, error.what())));
  }

private:
  struct Level {
    std::set<std::string> seen;
    std::string current;
  };

  bool enter() {
    if (levels.size() == deepestNesting)
      throw InputError(strFormat("{}: nested more than {} levels deep", origin, deepestNesting));
    levels.emplace_back();
    return true;
  }

  bool leave() {
    levels.pop_back();
    return true;
  }

  std::string explain(std::string_view before, std::string_view message) const {
    const std::string_view rest = text.substr(before.size());
    // The parser expects a key in place of '}' only after a comma, so its message reveals a
    // trailing comma even when a comment follows that comma.
    const bool afterComma =
        before.substr(0, before.find_last_not_of(" \t\r\n") + 1).ends_with(',') ||
        message.ends_with("unexpected '}'; expected string literal");
    if (afterComma && (rest.starts_with('}') || rest.starts_with(']')))
      return strFormat("invalid JSON: remove the comma before this '{}'", rest.front());
    if (rest.starts_with('\'') || rest.starts_with("\u201C") || rest.starts_with("\u2018"))
      return "invalid JSON: use straight double quotes";
    if (rest.starts_with("\u00A0"))
      return "invalid JSON: replace this non-breaking space with a plain one";
    if (text.find_first_not_of(" \t\r\n") == std::string_view::npos)
      return "invalid JSON: it is empty";
    if (message.find("invalid literal") != std::string_view::npos)
      return "invalid JSON: text needs double quotes, and the only bare words are true, false and "
             "null";
    // Strip the error code and position that start the parser's message, and the input that may end
    // it.
    const size_t dash = message.find(" - ");
    message.remove_prefix(dash != std::string_view::npos ? dash + 3 : message.find("] ") + 2);
    return strFormat("invalid JSON: {}",
                     message.substr(0, message.find("; last read")).substr(0, 200));
  }

  std::string_view text;
  const std::string &origin;
  std::vector<Level> levels;
};

} // namespace

Json parseJson(std::string_view text, const std::string &origin, JsonComments comments) {
  // UTF-16 without a byte-order mark has one zero byte in its first character.
  if (startsAsUtf16(text) || std::ranges::count(text.substr(0, 2), '\0') == 1)
    throw InputError(strFormat("{}: the text is UTF-16; save it as UTF-8", origin));
  const bool skipComments = comments == JsonComments::Allowed;
  Checker checker(text, origin);
  Json::sax_parse(text, &checker, Json::input_format_t::json, true, skipComments);
  return Json::parse(text, nullptr, true, skipComments);
}

/// Returns the offset of the closing quote of the string that opens at `start`. If `mend` is set,
/// replaces the string's unpaired surrogates with U+FFFD.
static size_t replaceLoneSurrogates(std::string &text, size_t start, bool mend) {
  constexpr size_t escapeBytes = 6;
  const auto isHalf = [&](size_t at, std::string_view digits) {
    return at + escapeBytes <= text.size() && text.compare(at, 2, "\\u") == 0 &&
           std::tolower(static_cast<unsigned char>(text[at + 2])) == 'd' &&
           digits.find(text[at + 3]) != std::string_view::npos;
  };
  size_t at = start + 1;
  for (; at < text.size() && text[at] != '"'; at += text[at] == '\\' ? 2 : 1) {
    if (isHalf(at, "89abAB") && isHalf(at + escapeBytes, "cdefCDEF"))
      at += escapeBytes;
    else if (mend && isHalf(at, "89abcdefABCDEF"))
      text.replace(at, escapeBytes, "\\ufffd");
  }
  return at;
}

std::string fromPythonJson(std::string text, std::string_view exact) {
  std::string_view key; // The top-level key whose value comes next, if any.
  int64_t depth = 0;
  std::string result;
  size_t copied = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      const size_t start = at;
      at = replaceLoneSurrogates(text, start, exact.empty() || key != exact);
      key = depth == 1 ? std::string_view(text).substr(start + 1, at - start - 1) : "";
      continue;
    }
    depth += (text[at] == '{' || text[at] == '[') - (text[at] == '}' || text[at] == ']');
    if (text[at] == ',' || depth != 1)
      key = {};
    for (const auto &[word, nearest] : {std::pair("NaN", "null"), {"Infinity", "1.7e+308"}}) {
      if (text.compare(at, std::strlen(word), word) == 0) {
        result.append(text, copied, at - copied).append(nearest);
        copied = at + std::strlen(word);
      }
    }
  }
  return result.append(text, copied);
}

Json parsePythonObject(std::string text, const std::string &origin, JsonComments comments) {
  Json object = parseJson(fromPythonJson(std::move(text)), origin, comments);
  if (!object.is_object())
    throw InputError(strFormat("{}: expected a JSON object, found {}", origin, object.type_name()));
  return object;
}

bool isJson(std::string_view text) { return Json::accept(text); }

std::string printJson(const Json &json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

} // namespace gptc
