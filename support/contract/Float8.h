// The two 8-bit floats, and their scales. E4M3 reaches 448 and has no infinity; E5M2 reaches
// 57,344.
#pragma once

#include "support/base/HostDevice.h"
#include "support/contract/Target.h"

#include <cstdint>

namespace gptc {

float fromFloat8(uint8_t bits, ElementType type);
/// Rounds to nearest, ties to even. Values beyond the range saturate, and NaN stays NaN.
uint8_t toFloat8(float value, ElementType type);

/// The fp32 exponent field of the scale for a tensor whose largest magnitude has these bits. The
/// scale is the smallest power of two that brings it into range, but at least 2^-63, so that the
/// product of two scales is a normal number.
GPTC_HOST_DEVICE inline int scaleExponentFor(uint32_t largestBits, ElementType type) {
  // Both types end at 1.75 times a power of two, so a larger significand carries.
  const int exponent = static_cast<int>((largestBits + 0x1FFFFFU) >> 23 & 0xFF) -
                       (type == ElementType::E4M3 ? 8 : 15);
  return exponent < 64 ? 64 : exponent;
}

} // namespace gptc
