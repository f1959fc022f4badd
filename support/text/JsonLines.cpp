// Extracts one field from a line with a SAX parser, without building the other values, however
// deeply they nest.
#include "support/text/JsonLines.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"

#include <nlohmann/json.hpp>
#include <utility>

namespace gptc {

using Json = nlohmann::json;

namespace {

/// Fields that indicate a multi-part record, in which no single field is a whole document.
constexpr std::string_view partFields[] = {"prompt",      "completion", "messages", "conversations",
                                           "instruction", "response",   "question", "answer",
                                           "chosen",      "rejected"};

class FieldPicker final : public Json::json_sax_t {
public:
  FieldPicker(std::string_view line, const std::string &field, const TextLocation &location)
      : line(line), field(field), location(location) {}

  std::string result() {
    if (text)
      return std::move(*text);
    const bool inParts = std::ranges::any_of(
        others, [](const std::string &name) { return std::ranges::count(partFields, name) != 0; });
    fail(strFormat("there is no field '{}'{}{}{}{}", field, others.empty() ? "" : ", only '",
                   join(others, "', '"), others.empty() ? "" : "'",
                   inParts ? "; for conversations, set 'data.format' to \"chat\", and give each "
                             "record 'messages', 'conversations', 'prompt' and 'completion', or "
                             "'instruction' and 'output'"
                           : "; name the text's field in 'data.field' or --field"));
  }

  bool null() override { return other("null"); }
  bool boolean(bool) override { return other("a boolean"); }
  bool number_integer(number_integer_t) override { return other("a number"); }
  bool number_unsigned(number_unsigned_t) override { return other("a number"); }
  bool number_float(number_float_t, const string_t &) override { return other("a number"); }
  bool binary(binary_t &) override { return other("binary"); }
  bool start_object(size_t) override {
    if (depth > 0)
      other("an object");
    ++depth;
    return true;
  }
  bool start_array(size_t) override {
    other("an array");
    ++depth;
    return true;
  }
  bool end_object() override { return depth-- > 0; }
  bool end_array() override { return depth-- > 0; }

  bool string(string_t &value) override {
    if (!std::exchange(wanted, false))
      return other("a string");
    text = std::move(value);
    return true;
  }

  bool key(string_t &name) override {
    constexpr size_t maxNamed = 8, longestName = 40;
    wanted = depth == 1 && name == field;
    if (wanted && text)
      fail(strFormat("'{}' is given twice; keep one", field));
    if (depth == 1 && !wanted && others.size() < maxNamed && name.size() <= longestName)
      others.push_back(name);
    return true;
  }

  bool parse_error(size_t position, const std::string &, const Json::exception &error) override {
    requireUtf8(line, location);
    if (line.find("}\r{") != std::string_view::npos)
      fail("lines end with a carriage return alone; save the file with LF or CRLF");
    std::string_view reason = error.what();
    if (const size_t dash = reason.find(" - "); dash != std::string_view::npos)
      reason.remove_prefix(dash + 3);
    fail(strFormat("invalid JSON at column {}: {}; each line must hold one whole object", position,
                   reason.substr(0, reason.find("; last read")).substr(0, 200)));
  }

  [[noreturn]] void fail(const std::string &reason) const {
    throw InputError(strFormat("{}: {}", location.name(), reason));
  }

private:
  bool other(const char *found) const {
    if (depth == 0)
      fail(strFormat("expected a JSON object on each line, found {}{}", found,
                     found == std::string_view("an array")
                         ? "; an array of records needs a name that ends in .json"
                         : ""));
    if (wanted)
      fail(strFormat("the field '{}' must be a string, but is {}", field, found));
    return true;
  }

  std::string_view line;
  const std::string &field;
  const TextLocation &location;
  int64_t depth = 0;
  bool wanted = false; ///< The next value is the field's.
  std::optional<std::string> text;
  std::vector<std::string> others;
};

} // namespace

static std::string pickField(std::string_view line, const std::string &field,
                             const TextLocation &location) {
  FieldPicker picker(line, field, location);
  // The parser would take a zero byte for the end.
  if (line.find('\0') != std::string_view::npos)
    picker.fail("the line has a zero byte; if the file is UTF-16, save it as UTF-8");
  Json::sax_parse(line, &picker);
  return picker.result();
}

std::string readDocument(std::string_view line, const std::string &field,
                         const TextLocation &location) {
  try {
    return pickField(line, field, location);
  } catch (const InputError &) {
    return pickField(fromPythonJson(std::string(line), field), field, location);
  }
}

std::vector<std::string> fieldsOfFirstLine(std::string_view text) {
  constexpr size_t longestLine = 64 << 20;
  text.remove_prefix(text.starts_with(byteOrderMark) ? byteOrderMark.size() : 0);
  text = text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()), longestLine);
  std::vector<std::string> fields;
  // A faulty line still gives the fields before its fault, so that the right reader reports it.
  std::ignore = Json::parse(
      fromPythonJson(repairUtf8(text.substr(0, text.find('\n')))),
      [&](int depth, Json::parse_event_t event, Json &parsed) {
        if (depth == 1 && event == Json::parse_event_t::key)
          fields.push_back(parsed);
        return depth == 0;
      },
      false);
  return fields;
}

bool looksLikeJsonLines(std::string_view head) {
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
  const size_t end = head.find('\n');
  // A first line may be longer than `head`.
  return head.starts_with("{\"") && (end == std::string_view::npos ||
                                     isJson(fromPythonJson(std::string(head.substr(0, end)))));
}

} // namespace gptc
