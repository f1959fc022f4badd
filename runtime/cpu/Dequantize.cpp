// A task is a band of rows.
#include "runtime/cpu/Dequantize.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Threads.h"
#include "support/contract/Half.h"
#include "support/contract/KernelShapes.h"

#include <algorithm>

namespace gptc::cpu {
namespace {

class Dequantize final : public Kernel {
public:
  Dequantize(Threads &threads, const DequantizeShape &shape) : threads(threads), shape(shape) {}

  void run(const Call &call) override {
    constexpr int64_t weightsPerTask = 1 << 15;
    const int64_t band = ceilDiv(weightsPerTask, shape.columns);
    threads.forEach(ceilDiv(call.rows, band), [&](int64_t task, int /*thread*/) {
      for (int64_t row = task * band; row < std::min(call.rows, (task + 1) * band); ++row)
        expandRow(call, row);
    });
  }

  std::string describe() const override { return "NF4, expanded just before each product"; }

private:
  void expandRow(const Call &call, int64_t row) const {
    const Nf4Row layout = shape.row();
    const uint32_t *words = static_cast<const uint32_t *>(call.inputs[0]) + row * layout.words();
    if (shape.type == ElementType::F32)
      return layout.expand(words, shape.first, shape.columns,
                           static_cast<float *>(call.outputs[0]) + row * shape.columns);
    uint16_t *halves = static_cast<uint16_t *>(call.outputs[0]) + row * shape.columns;
    constexpr int strip = 1024;
    for (int column = 0; column < shape.columns; column += strip) {
      float weights[strip];
      const int count = std::min(strip, shape.columns - column);
      layout.expand(words, shape.first + column, count, weights);
      std::transform(weights, weights + count, halves + column,
                     [&](float each) { return toHalf(each, shape.type); });
    }
  }

  Threads &threads;
  DequantizeShape shape;
};

} // namespace

std::unique_ptr<Kernel> makeDequantize(Device &device, const DequantizeShape &shape) {
  return std::make_unique<Dequantize>(threadsOf(device), shape);
}

} // namespace gptc::cpu
