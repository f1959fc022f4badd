// A task is a tile of the result.
#include "runtime/cpu/MatmulKernel.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Elements.h"
#include "runtime/cpu/MatmulTiling.h"
#include "runtime/cpu/Threads.h"

#include <algorithm>

namespace gptc::cpu {
namespace {

class Matmul final : public Kernel {
public:
  Matmul(Threads &threads, const MatmulShape &shape, const Gemm &gemm)
      : threads(threads), shape(shape), gemm(gemm),
        tiling(chooseTiling(shape, {gemm.blockRows, gemm.blockColumns}, threads.count())) {}

  void run(const Call &call) override {
    const GemmScratch layout(shape);
    const auto taskOn = [&](int thread) {
      return GemmTask{
          shape,           call.inputs[0],
          call.inputs[1],  shape.bias ? call.inputs[2] : nullptr,
          call.outputs[0], static_cast<float *>(call.workspace) + thread * layout.floats,
          layout};
    };
    if (isVector())
      return multiplyRow(threads, gemm, taskOn(0), 0);
    threads.forEach(tiling.count(shape), [&](int64_t index, int thread) {
      multiplyTile(gemm, taskOn(thread), tiling.tile(shape, index));
    });
  }

  std::string describe() const override {
    return isVector() ? "one row, without packing" : gemm.description;
  }

private:
  bool isVector() const { return shape.m == 1 && shape.transposeB && !shape.transposeA; }

  Threads &threads;
  MatmulShape shape;
  Gemm gemm;
  MatmulTiling tiling;
};

/// Sets an f32 C to every term but A · B: the bias, if any, plus the old C if the GEMM accumulates.
void initialize(const GemmTask &task) {
  const MatmulShape &shape = task.shape;
  for (int64_t row = 0; row < shape.m; ++row) {
    float *c = static_cast<float *>(task.c) + row * shape.strideC;
    if (!shape.accumulate)
      std::fill_n(c, shape.n, 0.0F);
    if (shape.bias)
      addRow(c, static_cast<const float *>(task.bias) + row * shape.strideBias, shape.n);
  }
}

} // namespace

void multiplyTile(const Gemm &gemm, const GemmTask &whole, const MatmulTile &tile) {
  GemmTask task = whole;
  MatmulShape &shape = task.shape;
  shape.m = std::min(tile.rows, shape.m - tile.row);
  shape.n = std::min(tile.columns, shape.n - tile.column);
  task.c = advance(task.c, tile.row * shape.strideC + tile.column, shape.output);
  if (shape.bias)
    task.bias = advance(task.bias, tile.row * shape.strideBias + tile.column, shape.output);
  if (shape.output == ElementType::F32 && (shape.k == 0 || (shape.bias && shape.accumulate))) {
    initialize(task);
    shape.bias = false;
  }
  if (shape.k == 0)
    return;
  task.a = advance(task.a, tile.row * (shape.transposeA ? 1 : shape.strideA), shape.input);
  task.b = advance(task.b, tile.column * (shape.transposeB ? shape.strideB : 1), shape.input);
  gemm.multiply(task);
}

void multiplyRow(Threads &threads, const Gemm &gemm, const GemmTask &whole, int64_t row) {
  // A task's streams are then long enough for the hardware prefetcher.
  constexpr int64_t weightsPerTask = 1 << 16;
  const int64_t n = whole.shape.n, weights = n * whole.shape.k;
  const int64_t tasks =
      weights <= weightsPerTask ? 1 : roundUp(ceilDiv(weights, weightsPerTask), threads.count());
  const int64_t columns = roundUp(ceilDiv(n, tasks), lineFloats);
  Gemm unpacked = gemm;
  unpacked.multiply = gemm.multiplyVector;
  threads.forEach(ceilDiv(n, columns), [&](int64_t index, int /*thread*/) {
    multiplyTile(unpacked, whole,
                 {.row = row, .column = index * columns, .rows = 1, .columns = columns});
  });
}

std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape, const Gemm &gemm) {
  return std::make_unique<Matmul>(threadsOf(device), shape, gemm);
}

} // namespace gptc::cpu
