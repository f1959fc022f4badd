#include "GraphTokens.h"

#include <cctype>

namespace gptc {

static bool isNamePart(unsigned char each) {
  return std::isalnum(each) || std::string_view("_.$-").find(each) != std::string_view::npos;
}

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

} // namespace gptc
