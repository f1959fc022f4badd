// The host's conversions between float and the two 16-bit types. Both round to nearest, ties to
// even.
#pragma once

#include "support/contract/Target.h"

#include <cstdint>

namespace gptc {

/// `type` is BF16 or F16.
float fromHalf(uint16_t bits, ElementType type);
uint16_t toHalf(float value, ElementType type);

} // namespace gptc
