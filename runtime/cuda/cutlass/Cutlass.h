// Includes the parts of CUTLASS that gptc uses.
#pragma once

// An assertion is a function call, across which ptxas would run each `wgmma` to its end.
#pragma push_macro("NDEBUG")
#undef NDEBUG
#define NDEBUG
#include <cassert>
// CUTLASS turns some warnings into errors, and does not turn them back.
#pragma GCC diagnostic push

#include <cutlass/arch/reg_reconfig.h>
#include <cutlass/gemm/collective/collective_builder.hpp>

#pragma GCC diagnostic pop
#pragma pop_macro("NDEBUG")
#include <cassert>
