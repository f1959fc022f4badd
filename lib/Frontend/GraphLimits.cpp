// Limits on nesting depth and alias size. An alias counts as its full definition at each use.
#include "GraphLimits.h"

#include "GraphTokens.h"
#include "support/base/Error.h"
#include "support/base/Format.h"

#include <algorithm>
#include <map>

namespace gptc {

static constexpr int64_t deepestGraph = 64, longestAlias = 1 << 20;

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
      refuse(strFormat("no op of a graph takes an {}", token));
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
