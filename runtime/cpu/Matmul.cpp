// Cuts a product into tiles, and gives each to oneDNN on a single thread.
#include "runtime/cpu/Matmul.h"

#include "runtime/cpu/AddRow.h"
#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/OpenMP.h"
#include "runtime/cpu/Threads.h"

#include <oneapi/dnnl/dnnl.h>

#include <algorithm>

namespace gptc::cpu {
namespace {

class Matmul final : public Kernel {
public:
  Matmul(Threads &threads, const MatmulShape &shape) : threads(threads), shape(shape) {
    omp_set_num_threads(1);
  }

  void run(const Call &call) override {
    const auto *a = static_cast<const float *>(call.inputs[0]);
    const auto *b = static_cast<const float *>(call.inputs[1]);
    auto *c = static_cast<float *>(call.outputs[0]);
    const int64_t tile = 384, across = ceilDiv(shape.n, tile);
    threads.forEach(ceilDiv(shape.m, tile) * across, [&](int64_t index, int) {
      const int64_t row = index / across * tile, column = index % across * tile;
      const int64_t m = std::min(tile, shape.m - row), n = std::min(tile, shape.n - column);
      float *result = c + row * shape.strideC + column;
      dnnl_sgemm(shape.transposeA ? 'T' : 'N', shape.transposeB ? 'T' : 'N', m, n, shape.k, 1,
                 a + row * (shape.transposeA ? 1 : shape.strideA), shape.strideA,
                 b + column * (shape.transposeB ? shape.strideB : 1), shape.strideB,
                 shape.accumulate ? 1 : 0, result, shape.strideC);
      for (int64_t i = 0; shape.bias && i < m; ++i)
        addRow(result + i * shape.strideC, static_cast<const float *>(call.inputs[2]) + column, n);
    });
  }

  std::string describe() const override { return "oneDNN sgemm"; }

private:
  Threads &threads;
  MatmulShape shape;
};

} // namespace

std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape) {
  return std::make_unique<Matmul>(threadsOf(device), shape);
}

} // namespace gptc::cpu
