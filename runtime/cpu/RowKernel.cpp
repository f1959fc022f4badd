// The part of a generated kernel's launch that is the same for every kernel.
#include "runtime/cpu/RowKernel.h"

#include "runtime/cpu/AddRow.h"
#include "runtime/cpu/Threads.h"

#include <algorithm>
#include <vector>

namespace gptc::cpu {
namespace {

/// The least cost of a row, in elements: a narrower row still costs a whole vector.
constexpr int64_t minRowCost = 16;

class RowKernel final : public Kernel {
public:
  RowKernel(Threads &threads, RowFunction function, std::span<const RowSum> sums)
      : threads(threads), function(function), sums(sums.begin(), sums.end()) {
    for (const RowSum &sum : sums)
      recordFloats += partialFloats(sum.columns);
  }

  void run(const Call &call) override {
    const int64_t parts = countParts(call.rows);
    auto *records = static_cast<float *>(call.workspace);
    threads.forEach(parts, [&](int64_t part, int) {
      function.run(
          {call.rows * part / parts, call.rows * (part + 1) / parts, records + part * recordFloats},
          call);
    });
    void *const *output = call.outputs + function.outputs;
    for (const RowSum &sum : sums) {
      finishSum(sum, records, parts, static_cast<float *>(*output++));
      records += partialFloats(sum.columns);
    }
  }

  std::string describe() const override { return "vector loops"; }

private:
  /// The number of parts depends only on the shape, so the order of additions does too.
  int64_t countParts(int64_t rows) const {
    const int64_t rowCost = std::max(function.columns, minRowCost);
    const int64_t parts = ceilDiv(rows, ceilDiv(elementsPerTask, rowCost));
    return sums.empty() ? parts : std::min(parts, sumParts(Backend::Cpu, rows, function.columns));
  }

  /// Adds every part's partial sum into the first part's, and stores or adds the total to `output`.
  void finishSum(const RowSum &sum, float *partials, int64_t parts, float *output) {
    const int64_t columnsPerTask = partialFloats(ceilDiv(elementsPerTask, parts));
    threads.forEach(ceilDiv(sum.columns, columnsPerTask), [&](int64_t task, int) {
      const int64_t first = task * columnsPerTask;
      const int64_t count = std::min(columnsPerTask, sum.columns - first);
      float *total = partials + first;
      for (int64_t part = 1; part < parts; ++part)
        addRow(total, total + part * recordFloats, count);
      if (sum.accumulate)
        addRow(output + first, total, count);
      else
        std::copy_n(total, count, output + first);
    });
  }

  Threads &threads;
  RowFunction function;
  std::vector<RowSum> sums;
  int64_t recordFloats = 0;
};

} // namespace

std::unique_ptr<Kernel> makeRowKernel(Threads &threads, RowFunction function,
                                      std::span<const RowSum> sums) {
  return std::make_unique<RowKernel>(threads, function, sums);
}

} // namespace gptc::cpu
