// A task is a tile of the result.
#include "runtime/cpu/MatmulKernel.h"

#include "runtime/cpu/AddRow.h"
#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/MatmulTiling.h"
#include "runtime/cpu/Threads.h"
#include "support/contract/CpuWorkspace.h"

#include <algorithm>

namespace gptc::cpu {
namespace {

class Matmul final : public Kernel {
public:
  Matmul(Threads &threads, const MatmulShape &shape, GemmFunction multiply)
      : threads(threads), shape(shape), tiling(chooseTiling(shape, threads.count())),
        multiply(multiply) {}

  void run(const Call &call) override {
    const auto input = [&](int index) { return static_cast<const float *>(call.inputs[index]); };
    threads.forEach(tiling.count(shape), [&](int64_t index, int thread) {
      multiplyTile(multiply,
                   {shape, input(0), input(1), shape.bias ? input(2) : nullptr,
                    static_cast<float *>(call.outputs[0]),
                    static_cast<float *>(call.workspace) + thread * gemmScratchFloats(shape)},
                   tiling.tile(shape, index));
    });
  }

  std::string describe() const override { return gemmDescription; }

private:
  Threads &threads;
  MatmulShape shape;
  MatmulTiling tiling;
  GemmFunction multiply;
};

/// Sets C to every term but A · B: the bias, if any, plus the old C if the GEMM accumulates.
void initialize(const GemmTask &task) {
  const MatmulShape &shape = task.shape;
  for (int64_t row = 0; row < shape.m; ++row) {
    float *c = task.c + row * shape.strideC;
    if (!shape.accumulate)
      std::fill_n(c, shape.n, 0.0F);
    if (shape.bias)
      addRow(c, task.bias + row * shape.strideBias, shape.n);
  }
}

} // namespace

void multiplyTile(GemmFunction multiply, const GemmTask &whole, const MatmulTile &tile) {
  GemmTask task = whole;
  MatmulShape &shape = task.shape;
  shape.m = std::min(tile.rows, shape.m - tile.row);
  shape.n = std::min(tile.columns, shape.n - tile.column);
  task.c += tile.row * shape.strideC + tile.column;
  if (shape.bias)
    task.bias += tile.row * shape.strideBias + tile.column;
  if (shape.k == 0 || (shape.bias && shape.accumulate)) {
    initialize(task);
    shape.bias = false;
  }
  if (shape.k == 0)
    return;
  task.a += tile.row * (shape.transposeA ? 1 : shape.strideA);
  task.b += tile.column * (shape.transposeB ? shape.strideB : 1);
  multiply(task);
}

std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape,
                                   GemmFunction multiply) {
  return std::make_unique<Matmul>(threadsOf(device), shape, multiply);
}

} // namespace gptc::cpu
