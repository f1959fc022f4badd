#include "gptc/Analysis/MemoryCurve.h"

#include "gptc/Dialect/Exec/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <numeric>

using namespace mlir;

namespace gptc {

std::vector<int64_t> liveScratch(Block &entry, bool host) {
  std::vector<int64_t> bytes(llvm::range_size(entry.getOps<exec::LaunchOp>()) + 1);
  for (const auto &[buffer, lifetime] : exec::scratchLifetimes(entry)) {
    if (buffer.getDefiningOp<exec::AllocOp>().getHost() != host)
      continue;
    bytes[lifetime.first] += exec::bytesOf(buffer);
    bytes[lifetime.last + 1] -= exec::bytesOf(buffer);
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  bytes.pop_back();
  return bytes;
}

int64_t peakLiveScratch(ModuleOp program) {
  int64_t peak = 0;
  for (auto entry : program.getOps<func::FuncOp>())
    for (const int64_t bytes : liveScratch(entry.front(), false))
      peak = std::max(peak, bytes);
  return peak;
}

} // namespace gptc
