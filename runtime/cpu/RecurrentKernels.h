// Launches the kernels that run along a sequence: decides which tasks there are, and hands each to
// the vector code that the generated source compiled for its sizes.
#pragma once

#include "runtime/core/RecurrentOperands.h"

namespace gptc::cpu {

struct CausalConvFunctions {
  using Step = void (*)(const CausalConvOperands &);

  /// Computes the rows [first, end), or their part of the weight's gradient.
  void (*rows)(const CausalConvOperands &, int64_t first, int64_t end);
  Step begin, finish; ///< Before and after all rows.
};

std::unique_ptr<Kernel> makeCausalConv(Device &device, const CausalConvShape &shape,
                                       CausalConvFunctions functions);

/// Runs the heads of one sequence that share a key head. `scratch` has `deltaScratchBytes`.
using DeltaTask = void (*)(const GatedDeltaRuleOperands &, int64_t sequence, int64_t keyHead,
                           void *scratch);

std::unique_ptr<Kernel> makeGatedDeltaRule(Device &device, const GatedDeltaRuleShape &shape,
                                           DeltaTask task);

} // namespace gptc::cpu
