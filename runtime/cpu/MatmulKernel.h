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
  float *scratch; ///< `productScratchFloats`
};

/// Takes a shape that is not empty, has at most `productColumns`, and has not both a bias and
/// `accumulate`.
using ProductFunction = void (*)(const ProductTask &);

/// Makes what of `tile` lies inside the C of `whole`, on this thread.
void multiplyTile(ProductFunction multiply, const ProductTask &whole, const MatmulTile &tile);

inline constexpr const char *productDescription = "packed panels";

std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape,
                                   ProductFunction multiply);
/// Running it throws `RunError` unless the counts add up to the rows.
std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape,
                                          ProductFunction multiply);

} // namespace gptc::cpu
