// Launches matrix products: cuts each into tiles, and hands those to the vector code that the
// generated source compiled.
#pragma once

#include "runtime/core/Program.h"
#include "support/contract/CpuWorkspace.h"
#include "support/contract/ExpertShapes.h"

namespace gptc::cpu {

struct MatmulTile;
class Threads;

/// Takes a tile's rows as soon as they are complete, while they are in the L1 cache.
class TileEpilogue {
public:
  virtual void finish(int64_t rowInTile, int rows) const = 0;

protected:
  ~TileEpilogue() = default;
};

struct GemmTask {
  MatmulShape shape;
  const void *a, *b;
  const void *bias; ///< Read only if the shape has one.
  void *c;
  float *scratch;
  GemmScratch layout;
  /// The task computes `shape.n` columns in each of this many parts, which lie `partStride` apart.
  int parts = 1;
  int64_t partStride = 0;
  const TileEpilogue *epilogue = nullptr;
};

/// The vector code for one kind of input.
struct Gemm {
  /// The shape must not be empty, and must have at most `gemmColumns` columns in all. An f32 result
  /// must not have both a bias and `accumulate`.
  void (*multiply)(const GemmTask &);
  /// For one row of A and a transposed B. It takes any number of columns, and no scratch memory.
  void (*multiplyVector)(const GemmTask &);
  int blockRows, blockColumns;
  const char *description;
};

/// Computes, on this thread, the part of `tile` that lies inside the result C of `whole`.
void multiplyTile(const Gemm &gemm, const GemmTask &whole, const MatmulTile &tile);
/// Computes one row of the result on all the threads, without packing. B must be transposed, and A
/// must not be.
void multiplyRow(Threads &threads, const Gemm &gemm, const GemmTask &whole, int64_t row);

std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape, const Gemm &gemm);
/// Running it throws `RunError` if a count is negative, or the counts exceed the rows.
std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape,
                                          const Gemm &gemm);

} // namespace gptc::cpu
