#include "runtime/cpu/RowSums.h"

#include "runtime/cpu/Elements.h"
#include "runtime/cpu/Threads.h"

#include <algorithm>

namespace gptc::cpu {

RowSums::RowSums(std::span<const RowSum> sums)
    : sums(sums.begin(), sums.end()), floats(recordFloatsOf(sums)) {}

void RowSums::finish(Threads &threads, float *records, int64_t count, void *const *outputs) const {
  for (const RowSum &sum : sums) {
    const int64_t columnsPerTask = partialFloats(ceilDiv(elementsPerTask, count));
    auto *output = static_cast<float *>(*outputs++);
    threads.forEach(ceilDiv(sum.columns, columnsPerTask), [&](int64_t task, int) {
      const int64_t first = task * columnsPerTask;
      const int64_t columns = std::min(columnsPerTask, sum.columns - first);
      float *total = records + first;
      for (int64_t record = 1; record < count; ++record)
        addRow(total, total + record * floats, columns);
      if (sum.accumulate)
        addRow(output + first, total, columns);
      else
        std::copy_n(total, columns, output + first);
    });
    records += partialFloats(sum.columns);
  }
}

} // namespace gptc::cpu
