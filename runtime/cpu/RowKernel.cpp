// The part of a generated kernel's launch that is the same for every kernel.
#include "runtime/cpu/RowKernel.h"

#include "runtime/cpu/RowSums.h"
#include "runtime/cpu/Threads.h"

#include <algorithm>

namespace gptc::cpu {
namespace {

/// The least cost of a row, in elements: a narrower row still costs a whole vector.
constexpr int64_t minRowCost = 16;

class RowKernel final : public Kernel {
public:
  RowKernel(Threads &threads, RowFunction function, std::span<const RowSum> sums)
      : threads(threads), function(function), sums(sums) {}

  void run(const Call &call) override {
    const int64_t parts = countParts(call.rows);
    auto *records = static_cast<float *>(call.workspace);
    threads.forEach(parts, [&](int64_t part, int) {
      function.run({call.rows * part / parts, call.rows * (part + 1) / parts,
                    records + part * sums.recordFloats()},
                   call);
    });
    sums.finish(threads, records, parts, call.outputs + function.outputs);
  }

  std::string describe() const override { return "vector loops"; }

private:
  /// The number of parts depends only on the shape, so the order of additions does too.
  int64_t countParts(int64_t rows) const {
    const int64_t rowCost = std::max(function.columns, minRowCost);
    const int64_t parts = ceilDiv(rows, ceilDiv(elementsPerTask, rowCost));
    return sums.recordFloats() == 0
               ? parts
               : std::min(parts, sumParts(Backend::Cpu, rows, function.columns));
  }

  Threads &threads;
  RowFunction function;
  RowSums sums;
};

} // namespace

std::unique_ptr<Kernel> makeRowKernel(Threads &threads, RowFunction function,
                                      std::span<const RowSum> sums) {
  return std::make_unique<RowKernel>(threads, function, sums);
}

} // namespace gptc::cpu
