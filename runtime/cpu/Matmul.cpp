// Cuts a product into tiles, and gives each to oneDNN's sgemm on a single thread.
#include "runtime/cpu/Matmul.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/MatmulTile.h"
#include "runtime/cpu/MatmulTiling.h"
#include "runtime/cpu/Threads.h"

namespace gptc::cpu {
namespace {

class Matmul final : public Kernel {
public:
  Matmul(Threads &threads, const MatmulShape &shape)
      : threads(threads), shape(shape), tiling(chooseTiling(shape, threads.count())) {}

  void run(const Call &call) override {
    const MatmulOperands operands{static_cast<const float *>(call.inputs[0]),
                                  static_cast<const float *>(call.inputs[1]),
                                  shape.bias ? static_cast<const float *>(call.inputs[2]) : nullptr,
                                  static_cast<float *>(call.outputs[0])};
    TileMultiplier multiplier;
    threads.forEach(tiling.count(shape), [&](int64_t index, int) {
      multiplier.multiply(shape, operands, tiling.tile(shape, index));
    });
    multiplier.check(shape);
  }

  std::string describe() const override { return TileMultiplier::describe(); }

private:
  Threads &threads;
  MatmulShape shape;
  MatmulTiling tiling;
};

} // namespace

std::unique_ptr<Kernel> makeMatmul(Device &device, const MatmulShape &shape) {
  return std::make_unique<Matmul>(threadsOf(device), shape);
}

} // namespace gptc::cpu
