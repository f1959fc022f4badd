#include "Literals.h"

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

} // namespace gptc
