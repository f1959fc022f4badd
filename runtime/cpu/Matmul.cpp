// Cuts a product into tiles, and gives each to oneDNN's sgemm on a single thread.
#include "runtime/cpu/Matmul.h"

#include "runtime/cpu/AddRow.h"
#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/MatmulTiling.h"
#include "runtime/cpu/OpenMP.h"
#include "runtime/cpu/Threads.h"
#include "support/Error.h"

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <algorithm>

namespace gptc::cpu {
namespace {

class Matmul final : public Kernel {
public:
  Matmul(Threads &threads, const MatmulShape &shape)
      : threads(threads), shape(shape), tiling(chooseTiling(shape, threads.count())) {}

  void run(const Call &call) override {
    const int64_t across = ceilDiv(shape.n, tiling.columns);
    std::atomic<dnnl_status_t> failure = dnnl_success;
    threads.forEach(ceilDiv(shape.m, tiling.rows) * across, [&](int64_t tile, int) {
      const dnnl_status_t status =
          multiplyTile(call, tile / across * tiling.rows, tile % across * tiling.columns);
      if (status != dnnl_success)
        failure = status;
    });
    if (failure != dnnl_success)
      throw RunError("oneDNN failed to multiply " + std::to_string(shape.m) + " by " +
                     std::to_string(shape.k) + " by " + std::to_string(shape.n) + ": " +
                     dnnl_status2str(failure));
  }

  std::string describe() const override {
    const dnnl_version_t &version = *dnnl_version();
    std::string words = "oneDNN " + std::to_string(version.major) + "." +
                        std::to_string(version.minor) + "." + std::to_string(version.patch) +
                        " sgemm";
#ifndef __x86_64__
    words += " (slow on this architecture unless oneDNN was built with a vendor BLAS)";
#endif
    return words;
  }

private:
  dnnl_status_t multiplyTile(const Call &call, int64_t row, int64_t column) const {
    // Or oneDNN would start a team of its own when the tile runs outside a parallel region.
    omp_set_num_threads(1);

    const int64_t rows = std::min(tiling.rows, shape.m - row);
    const int64_t columns = std::min(tiling.columns, shape.n - column);
    float *c = static_cast<float *>(call.outputs[0]) + row * shape.strideC + column;
    if (shape.bias)
      applyBias(static_cast<const float *>(call.inputs[2]) + column, c, rows, columns);

    for (int64_t step = 0; step < shape.k; step += tiling.depth) {
      const float *a = element(call.inputs[0], shape.transposeA, shape.strideA, row, step);
      const float *b = element(call.inputs[1], shape.transposeB, shape.strideB, step, column);
      const bool keep = shape.accumulate || shape.bias || step > 0;
      const dnnl_status_t status =
          dnnl_sgemm(shape.transposeA ? 'T' : 'N', shape.transposeB ? 'T' : 'N', rows, columns,
                     std::min(tiling.depth, shape.k - step), 1, a, shape.strideA, b, shape.strideB,
                     keep ? 1 : 0, c, shape.strideC);
      if (status != dnnl_success)
        return status;
    }
    return dnnl_success;
  }

  void applyBias(const float *bias, float *c, int64_t rows, int64_t columns) const {
    for (int64_t row = 0; row < rows; ++row, c += shape.strideC) {
      if (shape.accumulate)
        addRow(c, bias, columns);
      else
        std::copy_n(bias, columns, c);
    }
  }

  static const float *element(const void *matrix, bool transposed, int64_t stride, int64_t row,
                              int64_t column) {
    return static_cast<const float *>(matrix) +
           (transposed ? column * stride + row : row * stride + column);
  }

  Threads &threads;
  MatmulShape shape;
  MatmulTiling tiling;
};

} // namespace

std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape) {
  return std::make_unique<Matmul>(threadsOf(device), shape);
}

} // namespace gptc::cpu
