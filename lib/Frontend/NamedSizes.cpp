#include "gptc/Frontend/NamedSizes.h"

#include "GraphTokens.h"
#include "support/base/Error.h"
#include "support/base/Suggest.h"
#include "support/contract/KernelShapes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

using llvm::StringRef;

namespace gptc {
namespace {

bool isSizeNamePart(char each) { return llvm::isAlnum(each) || each == '_'; }

/// Evaluates sums and differences of products and quotients. A quotient is rounded up.
class SizeExpression {
public:
  SizeExpression(StringRef text, const NamedIntegers &sizes, std::set<std::string> &used,
                 std::string place)
      : whole(text), rest(text), sizes(sizes), used(used), place(std::move(place)) {}

  int64_t evaluate() {
    int64_t sum = product();
    while (!rest.empty()) {
      const bool adds = rest.consume_front("+");
      if (!adds && !rest.consume_front("-"))
        refuse("expected names and integers, joined by +, -, * or /");
      sum = bounded(adds ? sum + product() : sum - product());
    }
    if (sum < 1)
      refuse(strFormat("it comes to {}, but a size is at least 1", sum));
    return sum;
  }

private:
  [[noreturn]] void refuse(const std::string &reason) const {
    throw InputError(strFormat("{}: in the size '{}', {}", place, whole.trim().str(), reason));
  }

  int64_t bounded(int64_t value) const {
    if (std::abs(value) > INT32_MAX)
      refuse("a number is too large");
    return value;
  }

  int64_t product() {
    int64_t value = term();
    while (rest.starts_with("*") || rest.starts_with("/")) {
      const bool multiplies = std::exchange(rest, rest.drop_front()).front() == '*';
      const int64_t other = term();
      if (!multiplies && other == 0)
        refuse("something is divided by 0");
      value = bounded(multiplies ? value * other : ceilDiv(value, other));
    }
    return value;
  }

  int64_t term() {
    const std::string word = rest.ltrim().take_while(isSizeNamePart).str();
    rest = rest.ltrim().drop_front(word.size()).ltrim();
    if (int64_t number = 0; !StringRef(word).getAsInteger(10, number))
      return bounded(number);
    if (word.empty())
      refuse("expected names and integers, joined by +, -, * or /");
    const auto known = llvm::make_first_range(sizes);
    if (!sizes.contains(word))
      refuse(strFormat("'{0}' has no value; define it above, as in `{{{0}}} = 64`, or set "
                       "'model.sizes.{0}'{1}",
                       word, didYouMean(word, {known.begin(), known.end()})));
    used.insert(word);
    return sizes.at(word);
  }

  StringRef whole, rest;
  const NamedIntegers &sizes;
  std::set<std::string> &used;
  std::string place;
};

/// Matches the start of `text`, and gives the whole definition, its name and its value. Any kind
/// of space may stand before the sign, such as a web page's no-break space.
bool matchDefinition(StringRef text, llvm::SmallVectorImpl<StringRef> &parts) {
  static const llvm::Regex definition(R"(^\{([A-Za-z_][A-Za-z0-9_]*)\}[^=!-~]*=([^/]|/[^/])*)");
  return definition.match(text.take_until([](char each) { return each == '\n' || each == '\r'; }),
                          &parts);
}

/// Braces also enclose attributes and regions. These hold a size if they stand for a dimension, or
/// if they start with a known name and hold no attribute's value.
bool holdsSize(StringRef before, StringRef inside, const NamedIntegers &sizes) {
  if (inside.find_first_of("=\n\"%{") != StringRef::npos)
    return false;
  const bool isDimension =
      before.ends_with("tensor<") || (before.consume_back("x") && !before.empty() &&
                                      StringRef("?}0123456789").contains(before.back()));
  const StringRef first = inside.ltrim("0123456789*/+- ").take_while(isSizeNamePart);
  return isDimension || sizes.contains(first.str());
}

} // namespace

SizedGraph::SizedGraph(std::string_view source, const NamedIntegers &given,
                       const std::string &file) {
  NamedIntegers sizes = given;
  std::set<std::string> defined;
  int64_t line = 1;
  for (size_t at = 0; at < source.size();) {
    const StringRef before = source.substr(0, at), rest = source.substr(at);
    StringRef token = firstToken(rest);
    std::string plain = token.str(), kept = plain;
    const auto evaluate = [&](StringRef expression) {
      return SizeExpression(expression, sizes, used, strFormat("{}:{}", file, line)).evaluate();
    };
    const StringRef margin = before.rtrim(" \t");
    llvm::SmallVector<StringRef> parts;
    if (token == "{" && (margin.empty() || margin.ends_with("\n") || margin.ends_with("\r")) &&
        matchDefinition(rest, parts)) {
      const std::string name = parts[1].str();
      if (!defined.insert(name).second)
        throw InputError(strFormat("{}:{}: the size '{}' is defined twice", file, line, name));
      token = parts[0].rtrim();
      plain.clear();
      kept = given.contains(name) ? strFormat("{{{}}} = {}", name, given.at(name)) : token.str();
      if (!given.contains(name))
        sizes[name] = evaluate(token.split('=').second);
    } else if (const StringRef inside = rest.drop_front().take_front(200).split('}').first;
               token == "{" && rest.drop_front(1 + inside.size()).starts_with("}") &&
               holdsSize(before, inside, sizes)) {
      token = rest.take_front(inside.size() + 2);
      kept = token.str();
      plain = std::to_string(evaluate(inside));
    }
    plain.resize(std::max(plain.size(), token.size()), ' ');
    text += plain;
    standalone += kept;
    line += llvm::count(token, '\n');
    at += token.size();
  }
  for (const std::string &name : used)
    if (!defined.contains(name))
      standalone.insert(0, strFormat("{{{}}} = {}\n", name, sizes.at(name)));
}

bool leavesOpen(std::string_view source, const std::string &name) {
  bool used = false;
  llvm::SmallVector<StringRef> parts;
  for (StringRef rest = source, token; !rest.empty(); rest = rest.drop_front(token.size())) {
    token = firstToken(rest);
    if (token == "{" && matchDefinition(rest, parts) && parts[1] == name)
      return false;
    used |= token.take_while(isSizeNamePart) == name;
  }
  return used;
}

/// The size that is `one` for `length`, and `other` for `shorter`.
static std::optional<std::string> sizeFor(int64_t one, int64_t length, int64_t other,
                                          int64_t shorter) {
  for (int64_t divisor = 1; divisor <= length; divisor *= 2)
    if (one == ceilDiv(length, divisor) && other == ceilDiv(shorter, divisor))
      return divisor == 1 ? strFormat("{{{}}}", seqLenName)
                          : strFormat("{{{} / {}}}", seqLenName, divisor);
  return std::nullopt;
}

std::optional<std::string> nameSequenceLength(std::string_view graph, int64_t length,
                                              std::string_view shorter, int64_t shorterLength) {
  std::string named;
  StringRef left = graph, right = shorter;
  const auto take = [](StringRef &text) {
    const StringRef run =
        text.take_front(std::max<size_t>(1, text.take_while(llvm::isDigit).size()));
    text = text.drop_front(run.size());
    return run;
  };
  while (!left.empty() || !right.empty()) {
    const StringRef one = take(left), other = take(right);
    std::optional<std::string> piece = one.str();
    if (int64_t first = 0, second = 0; one != other)
      piece = one.getAsInteger(10, first) || other.getAsInteger(10, second)
                  ? std::nullopt
                  : sizeFor(first, length, second, shorterLength);
    if (!piece)
      return std::nullopt;
    named += *piece;
  }
  const size_t afterComments = named.find("\n!") + 1;
  return named.insert(afterComments, strFormat("{{{}}} = {}\n", seqLenName, length));
}

} // namespace gptc
