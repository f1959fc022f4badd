#include "Literals.h"

#include "llvm/ADT/StringExtras.h"

#include <array>
#include <charconv>
#include <cmath>

namespace gptc {

std::string floatLiteral(float value) {
  if (std::isnan(value))
    return "__builtin_nanf(\"\")";
  if (std::isinf(value))
    return value < 0 ? "-__builtin_inff()" : "__builtin_inff()";
  std::array<char, 32> digits{};
  const std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  return text + (text.find_first_of(".e") == std::string::npos ? ".0F" : "F");
}

std::string axesLiteral(Axes axes) {
  const std::string names = gpt::namesOf(axes, " ");
  llvm::SmallVector<std::string> terms;
  for (const llvm::StringRef name : llvm::split(names, ' '))
    terms.push_back("Axes::" + llvm::convertToCamelFromSnakeCase(name, /*capitalizeFirst=*/true));
  return llvm::join(terms, " | ");
}

} // namespace gptc
