// The inputs of a kernel's roofline time, or "floor": the least time that it could take.
#pragma once

#include <cstdint>

namespace gptc {

/// The units that do a kernel's FLOPs, slowest first.
enum class Arithmetic { Fp32, Tf32, Half, Fp8 };

struct Work {
  int64_t flops = 0; ///< Causal attention counts half of its score matrix.
  int64_t bytes = 0; ///< Each operand moved once.
};

/// A device's peak rates, in FLOPs or bytes per second. An unknown rate is 0.
struct Limits {
  double fp32 = 0, tf32 = 0, half = 0, bandwidth = 0;

  double flops(Arithmetic arithmetic) const {
    if (arithmetic == Arithmetic::Fp8) // On every GPU that has it.
      return 2 * half;
    return arithmetic == Arithmetic::Half ? half : arithmetic == Arithmetic::Tf32 ? tf32 : fp32;
  }
};

} // namespace gptc
