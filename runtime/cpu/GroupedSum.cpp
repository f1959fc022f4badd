// Each task sums one expert's rows over a strip of columns, so the strip width changes no result.
#include "runtime/cpu/GroupedSum.h"
#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Elements.h"
#include "runtime/cpu/Groups.h"
#include "runtime/cpu/Threads.h"

#include <algorithm>

namespace gptc::cpu {
namespace {

constexpr int64_t widestStrip = 1024;

/// Rows are summed in parts of this size. One running sum over very many rows would grow until it
/// rounded small terms away.
constexpr int64_t rowsPerPart = 128;

class GroupedSum final : public Kernel {
public:
  GroupedSum(Threads &threads, const GroupedSumShape &shape)
      : threads(threads), shape(shape), groups(shape.experts),
        // Give each thread a strip, in case one expert has every row. Round up to cache lines.
        width(std::min(roundUp(ceilDiv(shape.columns, threads.count()), 16), widestStrip)) {}

  void run(const Call &call) override {
    groups.locate(static_cast<const int32_t *>(call.inputs[1]), call.rows);
    const int64_t strips = ceilDiv(shape.columns, width);
    threads.forEach(shape.experts * strips, [&](int64_t task, int) {
      addStrip(call, task / strips, task % strips * width);
    });
  }

  std::string describe() const override { return "experts and columns shared among threads"; }

private:
  void addStrip(const Call &call, int64_t expert, int64_t column) const {
    float *total = static_cast<float *>(call.outputs[0]) + expert * shape.columns + column;
    const int64_t columns = std::min(width, shape.columns - column), end = groups.end(expert);
    if (!shape.accumulate)
      std::fill_n(total, columns, 0.0F);
    for (int64_t first = groups.first(expert); first < end; first += rowsPerPart) {
      float part[widestStrip];
      std::fill_n(part, columns, 0.0F);
      for (int64_t row = first; row < std::min(first + rowsPerPart, end); ++row)
        addRow(part, advance(call.inputs[0], row * shape.stride + column, shape.type), columns,
               shape.type);
      addRow(total, part, columns);
    }
  }

  Threads &threads;
  GroupedSumShape shape;
  Groups groups;
  int64_t width;
};

} // namespace

std::unique_ptr<Kernel> makeGroupedSum(Device &device, const GroupedSumShape &shape) {
  return std::make_unique<GroupedSum>(threadsOf(device), shape);
}

} // namespace gptc::cpu
