// Conversions between fp32 and fp16, as PTX's `cvt` makes them.
#include "runtime/emulator/Intrinsics.h"

#include <algorithm>
#include <cmath>

namespace gptc::emulator {

constexpr int fractionBits = 10, smallestExponent = -14;
constexpr uint16_t signBit = 0x8000, infinityBits = 0x7C00, nanBits = 0x7FFF;

float halfToFloat(uint16_t bits) {
  const int magnitudeBits = bits & ~signBit;
  float magnitude = magnitudeBits == infinityBits ? INFINITY : NAN;
  if (magnitudeBits < infinityBits) {
    // Subnormals share the spacing of the first binade, and lack its leading one.
    const int binade = std::max((magnitudeBits >> fractionBits) - 1, 0);
    magnitude = std::ldexp(static_cast<float>(magnitudeBits - (binade << fractionBits)),
                           binade + smallestExponent - fractionBits);
  }
  return bits & signBit ? -magnitude : magnitude;
}

uint16_t floatToHalf(float value) {
  if (std::isnan(value))
    return nanBits;
  // 2^16 encodes as infinity, and a significand that rounds up carries into the exponent.
  const float magnitude = std::min(std::fabs(value), 0x1p16F);
  const int exponent = std::max(std::ilogb(magnitude), smallestExponent);
  const auto units = std::lrint(std::ldexp(magnitude, fractionBits - exponent));
  return (std::signbit(value) ? signBit : 0) |
         (((exponent - smallestExponent) << fractionBits) + units);
}

} // namespace gptc::emulator
