// Gives the same bits as PTX's `cvt`.
#include "support/contract/Half.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace gptc {

float fromHalf(uint16_t bits, ElementType type) {
  if (type == ElementType::BF16)
    return std::bit_cast<float>(uint32_t{bits} << 16);
  const uint32_t magnitude = bits & 0x7FFFU;
  // Multiplying by 2^112 converts fp16's exponent bias to fp32's, and also handles subnormals.
  const float value = magnitude >= 0x7C00 ? std::bit_cast<float>(magnitude << 13 | 0x7F800000U)
                                          : std::bit_cast<float>(magnitude << 13) * 0x1p112F;
  return (bits & 0x8000U) != 0 ? -value : value;
}

uint16_t toHalf(float value, ElementType type) {
  if (std::isnan(value))
    return 0x7FFF;
  if (type == ElementType::BF16) {
    const auto bits = std::bit_cast<uint32_t>(value);
    return (bits + 0x7FFFU + (bits >> 16 & 1)) >> 16;
  }
  constexpr int fractionBits = 10, smallestExponent = -14;
  // 2^16 encodes as infinity, and a significand that rounds up carries into the exponent.
  const float magnitude = std::min(std::fabs(value), 0x1p16F);
  const int exponent = std::max(std::ilogb(magnitude), smallestExponent);
  const auto units = std::lrint(std::ldexp(magnitude, fractionBits - exponent));
  return (std::signbit(value) ? 0x8000 : 0) |
         (((exponent - smallestExponent) << fractionBits) + units);
}

} // namespace gptc
