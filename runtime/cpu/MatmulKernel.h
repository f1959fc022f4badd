// Launches matrix products: cuts each into tiles, and hands those to the vector code that the
// generated source compiled.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/ExpertShapes.h"

namespace gptc::cpu {

struct MatmulTile;

struct GemmTask {
  MatmulShape shape;
  const float *a, *b;
  const float *bias; ///< Read only if the shape has one.
  float *c;
  float *scratch; ///< Holds `gemmScratchFloats` floats.
};

/// Runs one GEMM task. The shape must not be empty, must have at most `gemmColumns` columns, and
/// must not have both a bias and `accumulate`.
using GemmFunction = void (*)(const GemmTask &);

/// Computes, on this thread, the part of `tile` that lies inside the result C of `whole`.
void multiplyTile(GemmFunction multiply, const GemmTask &whole, const MatmulTile &tile);

inline constexpr const char *gemmDescription = "packed panels";

std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape, GemmFunction multiply);
/// Running it throws `RunError` unless the counts add up to the rows.
std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape,
                                          GemmFunction multiply);

} // namespace gptc::cpu
