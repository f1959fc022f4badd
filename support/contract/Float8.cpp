// Gives the same bits as PTX's `cvt.rn.satfinite`.
#include "support/contract/Float8.h"

#include "support/contract/Half.h"

#include <algorithm>
#include <cmath>

namespace gptc {

float fromFloat8(uint8_t bits, ElementType type) {
  if (type == ElementType::E5M2)
    return fromHalf(bits << 8, ElementType::F16);
  if ((bits & 0x7F) == 0x7F)
    return NAN;
  // As an fp16, whose exponent's bias is 8 more.
  return fromHalf((bits & 0x80) << 8 | (bits & 0x7F) << 7, ElementType::F16) * 0x1p8F;
}

uint8_t toFloat8(float value, ElementType type) {
  if (std::isnan(value))
    return 0x7F;
  const bool e4m3 = type == ElementType::E4M3;
  const int fractionBits = e4m3 ? 3 : 2, smallestExponent = e4m3 ? -6 : -14;
  const float magnitude = std::min(std::fabs(value), e4m3 ? 448.0F : 57344.0F);
  const int exponent = std::max(std::ilogb(magnitude), smallestExponent);
  const auto units = std::lrint(std::ldexp(magnitude, fractionBits - exponent));
  return (std::signbit(value) ? 0x80 : 0) |
         (((exponent - smallestExponent) << fractionBits) + units);
}

} // namespace gptc
