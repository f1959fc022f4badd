#include "Recipe.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Utf8.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

namespace gptc {
namespace {

using Json = nlohmann::json;

struct Token {
  enum Kind { Name, Number, String, Symbol, End } kind;
  std::string_view text;
  int line;
  bool indented = false;
};

bool isWordPart(unsigned char each) { return std::isalnum(each) || each == '_' || each >= 0x80; }

/// Splits a text into statements, each of which closes with an `End`.
class Lexer {
public:
  Lexer(std::string_view text, const std::string &origin) : rest(text), origin(origin) {
    if (rest.starts_with(byteOrderMark))
      rest.remove_prefix(byteOrderMark.size());
    if (rest.find('\0') != std::string_view::npos)
      throw InputError(origin + " is not UTF-8 text; save it in that encoding");
  }

  bool done() const { return rest.empty(); }

  std::vector<Token> statement() {
    std::vector<Token> tokens;
    const bool indented = startsLine && (rest.starts_with(' ') || rest.starts_with('\t'));
    int depth = 0;
    while (skipBlanks(), !rest.empty()) {
      const char first = rest.front();
      if (const size_t length = lineBreak(rest); length || (first == ';' && depth == 0)) {
        startsLine = length > 0;
        skip(std::max<size_t>(length, 1));
        if (depth == 0)
          break;
        continue;
      }
      depth += int{first == '(' || first == '[' || first == '{'} -
               int{depth > 0 && (first == ')' || first == ']' || first == '}')};
      tokens.push_back(next());
      tokens.back().indented = indented;
    }
    if (depth > 0)
      throw InputError(strFormat("{}:{}: a bracket is never closed", origin, tokens.front().line));
    tokens.push_back({Token::End, rest.substr(0, 0), line});
    return tokens;
  }

private:
  static size_t lineBreak(std::string_view text) {
    return text.starts_with("\r\n") ? 2 : size_t{text.starts_with('\n') || text.starts_with('\r')};
  }

  std::string_view skip(size_t length) {
    const std::string_view part = rest.substr(0, length);
    for (size_t i = 0; i < part.size(); ++i)
      line += int{lineBreak(part.substr(i)) == 1};
    rest.remove_prefix(part.size());
    return part;
  }

  void skipBlanks() {
    while (true) {
      skip(rest.find_first_not_of(" \t\f"));
      if (rest.starts_with('#'))
        skip(rest.find_first_of("\r\n"));
      if (!rest.starts_with('\\') || !lineBreak(rest.substr(1)))
        return;
      skip(1 + lineBreak(rest.substr(1)));
    }
  }

  /// `start` is the length of a prefix such as the `f` of an f-string.
  size_t stringLength(size_t start) const {
    const std::string triple(3, rest[start]);
    const std::string quote = triple.substr(0, rest.substr(start).starts_with(triple) ? 3 : 1);
    for (size_t i = start + quote.size(); i < rest.size(); i += rest[i] == '\\' ? 2 : 1) {
      if (rest.substr(i).starts_with(quote))
        return i + quote.size();
      if (quote.size() == 1 && lineBreak(rest.substr(i)))
        break;
    }
    throw InputError(strFormat("{}:{}: a string is never closed", origin, line));
  }

  Token next() {
    const auto at = [&](size_t i) -> unsigned char { return i < rest.size() ? rest[i] : 0; };
    const auto token = [&](Token::Kind kind, size_t length) {
      const int start = line;
      return Token{kind, skip(length), start};
    };
    size_t length = 0;
    if (std::isdigit(at(0)) || (at(0) == '.' && std::isdigit(at(1)))) {
      while (isWordPart(at(length)) || at(length) == '.' ||
             ((at(length) == '-' || at(length) == '+') && std::tolower(at(length - 1)) == 'e'))
        ++length;
      return token(Token::Number, length);
    }
    while (isWordPart(at(length)))
      ++length;
    if (length <= 2 && (at(length) == '\'' || at(length) == '"'))
      return token(Token::String, stringLength(length));
    if (length > 0)
      return token(Token::Name, length);
    length = (at(0) == '*' || at(0) == '/') && at(1) == at(0) ? 2 : 1;
    const bool assigns =
        at(length) == '=' && std::string_view("+-*/%=<>!").find(rest[0]) != std::string_view::npos;
    return token(Token::Symbol, length + size_t{assigns});
  }

  std::string_view rest;
  const std::string &origin;
  int line = 1;
  bool startsLine = true;
};

/// Empty for anything that is not plain data, or that would be an error in Python.
using Datum = std::optional<Json>;

Datum finite(double number) { return std::isfinite(number) ? Datum(number) : std::nullopt; }

Datum apply(std::string_view symbol, const Datum &lhs, const Datum &rhs) {
  if (lhs && rhs && lhs->is_string() && rhs->is_string() && symbol == "+") {
    constexpr size_t longest = 4096;
    const std::string both = lhs->get<std::string>() + rhs->get<std::string>();
    return both.size() <= longest ? Datum(both) : std::nullopt;
  }
  if (!lhs || !rhs || !lhs->is_number() || !rhs->is_number())
    return std::nullopt;
  const double a = *lhs, b = *rhs;
  const std::map<std::string_view, double> results{{"+", a + b},
                                                   {"-", a - b},
                                                   {"*", a * b},
                                                   {"/", a / b},
                                                   {"**", std::pow(a, b)},
                                                   {"//", std::floor(a / b)},
                                                   {"%", a - b * std::floor(a / b)},
                                                   {"min", std::min(a, b)},
                                                   {"max", std::max(a, b)}};
  return results.contains(symbol) ? finite(results.at(symbol)) : std::nullopt;
}

class Evaluator {
public:
  Evaluator(std::span<const Token> tokens, const Recipe &recipe) : rest(tokens), recipe(recipe) {}

  Datum whole() {
    const Datum value = sum();
    return rest.front().kind == Token::End ? value : std::nullopt;
  }

private:
  std::optional<std::string_view> accept(std::initializer_list<std::string_view> symbols) {
    if (rest.front().kind != Token::Symbol || std::ranges::count(symbols, rest.front().text) == 0)
      return std::nullopt;
    return std::exchange(rest, rest.subspan(1)).front().text;
  }

  Datum sum() {
    Datum value = product();
    while (const auto symbol = accept({"+", "-"}))
      value = apply(*symbol, value, product());
    return value;
  }

  Datum product() {
    Datum value = factor();
    while (const auto symbol = accept({"*", "/", "//", "%"}))
      value = apply(*symbol, value, factor());
    return value;
  }

  Datum factor() {
    if (const auto sign = accept({"+", "-"}))
      return apply(*sign, Json(0.0), factor());
    const Datum base = atom();
    return accept({"**"}) ? apply("**", base, factor()) : base;
  }

  Datum atom() {
    if (accept({"("})) {
      const Datum value = sum();
      return accept({")"}) ? value : std::nullopt;
    }
    const Token token = rest.front();
    if (token.kind == Token::End || token.kind == Token::Symbol)
      return std::nullopt;
    rest = rest.subspan(1);
    std::string text(token.text);
    if (token.kind == Token::Name)
      return accept({"("}) ? builtIn(text) : lookUp(text);
    if (token.kind == Token::String) {
      const size_t quotes = text.size() >= 6 && text[1] == text[0] && text[2] == text[0] ? 3 : 1;
      if (isWordPart(text.front()) || text.find('\\') != std::string::npos)
        return std::nullopt;
      return Json(text.substr(quotes, text.size() - 2 * quotes));
    }
    std::erase(text, '_');
    char *end = nullptr;
    const double number = std::strtod(text.c_str(), &end);
    return *end == '\0' ? finite(number) : std::nullopt;
  }

  Datum lookUp(const std::string &name) const {
    const std::map<std::string, Json> constants{
        {"True", true}, {"False", false}, {"None", nullptr}};
    if (constants.contains(name))
      return constants.at(name);
    const auto found = recipe.variables.find(name);
    return found == recipe.variables.end() || found->second.value.is_object()
               ? std::nullopt
               : Datum(found->second.value);
  }

  /// Evaluates a call of an arithmetic built-in: min, max, int, round or float.
  Datum builtIn(const std::string &name) {
    Datum value = sum();
    const bool several = name == "min" || name == "max";
    while (several && accept({","}))
      value = apply(name, value, sum());
    if (!accept({")"}) || !value || !value->is_number())
      return std::nullopt;
    if (name == "int" || name == "round")
      return Json(name == "int" ? std::trunc(value->get<double>())
                                : std::nearbyint(value->get<double>()));
    return several || name == "float" ? value : std::nullopt;
  }

  std::span<const Token> rest;
  const Recipe &recipe;
};

std::string quote(std::span<const Token> tokens) {
  constexpr size_t longest = 80;
  const Token &last = tokens[tokens.size() - 2];
  const char *first = tokens.front().text.data();
  const std::string_view code(first, last.text.data() + last.text.size() - first);
  return strFormat("`{}`", code.substr(0, std::min(longest, code.find_first_of("\r\n"))));
}

bool hasNoEffect(std::span<const Token> tokens) {
  const Token &first = tokens.front();
  return first.kind == Token::End || first.text == "import" ||
         (first.text == "from" && tokens[tokens.size() - 2].text != "*") ||
         (first.text == "print" && tokens[1].text == "(") ||
         (first.kind == Token::String && tokens.size() == 2);
}

} // namespace

void Recipe::read(std::string_view text, const std::string &origin) {
  constexpr size_t maxTokens = 1000; // Bounds the evaluator's recursion.
  constexpr size_t maxVariables = 4096;
  for (Lexer lexer(text, origin); !lexer.done();) {
    const std::vector<Token> tokens = lexer.statement();
    const Token &target = tokens.front();
    if (hasNoEffect(tokens))
      continue;
    const size_t sign = tokens.size() > 4 && tokens[1].text == ":" ? 3 : 1; // Skip a type hint.
    const std::string_view symbol = tokens[sign].text;
    const bool assigns = tokens[sign].kind == Token::Symbol && symbol.ends_with('=') &&
                         symbol != "==" && symbol.find_first_of("<>!") == std::string_view::npos;
    const auto expression = std::span(tokens).subspan(sign + 1);
    const bool chained =
        std::ranges::any_of(expression.first(std::min<size_t>(2, expression.size())),
                            [](const Token &each) { return each.text == "="; });
    if (target.kind != Token::Name || target.indented || !assigns || expression.size() < 2 ||
        chained)
      throw InputError(strFormat("{}:{}: {} is not a plain assignment, and gptc runs no code; "
                                 "write the values that it gives",
                                 origin, target.line, quote(tokens)));
    Datum value =
        expression.size() <= maxTokens ? Evaluator(expression, *this).whole() : std::nullopt;
    const std::string name(target.text);
    if (symbol != "=")
      value = apply(symbol.substr(0, symbol.size() - 1),
                    variables.contains(name) ? Datum(variables[name].value) : std::nullopt, value);
    Variable &variable = variables[name];
    variable.value = value.value_or(Json{{"code", quote(expression)}});
    variable.line = target.line;
    for (const Token &token : expression)
      if (token.kind == Token::Name)
        variable.uses.emplace(token.text);
    if (variables.size() > maxVariables)
      throw InputError(strFormat("{} has more than {}; check that this is the right file", origin,
                                 formatCount(maxVariables, "variable")));
  }
}

} // namespace gptc
