// Each table row belongs to one task, which adds its values in the order they come. No two tasks
// write the same row, and the result is that of a serial loop.
#include "runtime/cpu/Scatter.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Elements.h"
#include "runtime/cpu/Threads.h"
#include "support/base/Error.h"

#include <algorithm>

namespace gptc::cpu {
namespace {

class Scatter final : public Kernel {
public:
  Scatter(Threads &threads, const ScatterShape &shape) : threads(threads), shape(shape) {}

  void run(const Call &call) override {
    const auto *ids = static_cast<const int32_t *>(call.inputs[0]);
    auto *table = static_cast<float *>(call.outputs[0]);
    const int64_t first =
        shape.split ? *static_cast<const int32_t *>(call.inputs[2]) * shape.tableRows : 0;
    if (!shape.split)
      checkIds(ids, call.rows);

    // Every task reads all the ids, so more tasks than threads would only add work.
    const auto tasks = static_cast<int32_t>(
        std::min<int64_t>(threads.count(), ceilDiv(call.rows * shape.columns, elementsPerTask)));
    threads.forEach(tasks, [&](int64_t task, int) {
      for (int64_t row = 0; row < call.rows; ++row)
        if (const int64_t own = ids[row] - first;
            ids[row] != shape.skippedId && own >= 0 && own < shape.tableRows && own % tasks == task)
          addRow(table + own * shape.columns,
                 advance(call.inputs[1], row * shape.strideValues, shape.values), shape.columns,
                 shape.values);
    });
  }

  std::string describe() const override { return "table rows shared among threads"; }

private:
  void checkIds(const int32_t *ids, int64_t rows) const {
    for (int64_t row = 0; row < rows; ++row)
      if (ids[row] != shape.skippedId && (ids[row] < 0 || ids[row] >= shape.tableRows))
        throw RunError("id " + std::to_string(ids[row]) + " in row " + std::to_string(row) +
                       " is outside a table of " + std::to_string(shape.tableRows) + " rows");
  }

  Threads &threads;
  ScatterShape shape;
};

} // namespace

std::unique_ptr<Kernel> makeScatter(Device &device, const ScatterShape &shape) {
  return std::make_unique<Scatter>(threadsOf(device), shape);
}

} // namespace gptc::cpu
