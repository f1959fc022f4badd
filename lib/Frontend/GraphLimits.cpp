// Limits on nesting depth and alias size. An alias counts as its full definition at each use.
#include "GraphLimits.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

#include <algorithm>
#include <map>

namespace gptc {
namespace {

constexpr int64_t deepestGraph = 64, longestAlias = 1 << 20;

bool isNamePart(unsigned char each) {
  return std::isalnum(each) || std::string_view("_.$-").find(each) != std::string_view::npos;
}

/// Returns the first token: a name with its sigil, a string, a comment, an arrow or one character.
std::string_view firstToken(std::string_view text) {
  if (text.starts_with("//"))
    return text.substr(0, text.find_first_of("\r\n"));
  if (text.starts_with("->"))
    return text.substr(0, 2);
  size_t end = 1;
  if (text.front() == '"') {
    while (end < text.size() && text[end] != '"' && text[end] != '\n')
      end += text[end] == '\\' ? 2 : 1;
    return text.substr(0, end + 1);
  }
  if (std::string_view("#!%@^").find(text.front()) != std::string_view::npos)
    while (end < text.size() && isNamePart(text[end]))
      ++end;
  else if (std::isalpha(static_cast<unsigned char>(text.front())))
    while (end < text.size() && isNamePart(text[end]) && text[end] != '-')
      ++end;
  return text.substr(0, end);
}

} // namespace

void checkGraphLimits(std::string_view text, const std::string &file) {
  struct Extent {
    int64_t depth = 0, bytes = 0;
  };
  std::map<std::string_view, Extent> aliases;
  Extent *defined = nullptr;
  int64_t depth = 0;
  for (size_t at = 0; at < text.size();) {
    const std::string_view token = firstToken(text.substr(at));
    const auto refuse = [&](const std::string &reason) {
      const int64_t line = std::ranges::count(text.substr(0, at), '\n') + 1;
      throw InputError(strFormat("{}:{}: {}", file, line, reason));
    };
    const std::string_view rest = text.substr(at + token.size());
    const bool assigned =
        (token[0] == '#' || token[0] == '!') &&
        rest.substr(std::min(rest.find_first_not_of(" \t\r\n"), rest.size())).starts_with('=');
    Extent extent{0, std::ssize(token)};
    if (token == "affine_map" || token == "affine_set")
      refuse(strFormat("no op of a forward graph takes an {}", token));
    else if (token.size() == 1 && std::string_view("([{<").find(token[0]) != std::string_view::npos)
      ++depth;
    else if (token.size() == 1 && std::string_view(")]}>").find(token[0]) != std::string_view::npos)
      depth = std::max<int64_t>(depth - 1, 0);
    else if (depth == 0 && assigned)
      defined = &aliases[token];
    else if (depth == 0 && (token == "module" || token.starts_with("gpt.") || token == "func.func"))
      defined = nullptr;
    else if (const auto alias = aliases.find(token); alias != aliases.end())
      extent = alias->second;

    if (depth + extent.depth > deepestGraph)
      refuse(strFormat("the graph is nested more than {} levels deep", deepestGraph));
    if (defined) {
      *defined = {std::max(defined->depth, depth + extent.depth), defined->bytes + extent.bytes};
      if (defined->bytes > longestAlias)
        refuse(strFormat("this alias stands for more than {} of text", formatBytes(longestAlias)));
    }
    at += token.size();
  }
}

} // namespace gptc
