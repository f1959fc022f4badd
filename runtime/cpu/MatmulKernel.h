// Launches matrix products: cuts each into tiles, and hands those to the vector code that the
// generated source compiled.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/ExpertShapes.h"

namespace gptc::cpu {

struct MatmulTile;

struct ProductTask {
  MatmulShape shape;
  const float *a, *b;
  const float *bias; ///< Read only if the shape has one.
  float *c;
  float *scratch; ///< Holds `productScratchFloats` floats.
};

/// Runs one GEMM task. The shape must not be empty, must have at most `productColumns` columns, and
/// must not have both a bias and `accumulate`.
using ProductFunction = void (*)(const ProductTask &);

/// Computes, on this thread, the part of `tile` that lies inside the result C of `whole`.
void multiplyTile(ProductFunction multiply, const ProductTask &whole, const MatmulTile &tile);

inline constexpr const char *productDescription = "packed panels";

std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape,
                                   ProductFunction multiply);
/// Running it throws `RunError` unless the counts add up to the rows.
std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape,
                                          ProductFunction multiply);

} // namespace gptc::cpu
