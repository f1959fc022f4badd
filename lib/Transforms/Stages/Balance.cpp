// Starts from equal counts, and moves one layer from chunk to chunk for as long as that helps.
#include "Balance.h"

#include <numeric>

namespace gptc {

using llvm::ArrayRef;
using llvm::SmallVector;

SmallVector<int64_t> balanceChunks(ArrayRef<double> costs, int stages, int chunks) {
  SmallVector<double> before(costs.size() + 1);
  std::partial_sum(costs.begin(), costs.end(), before.begin() + 1);
  SmallVector<int64_t> counts(chunks, std::ssize(costs) / chunks);
  for (int64_t extra = 0; extra < std::ssize(costs) % chunks; ++extra)
    ++counts[(extra + 1) % chunks]; // The first stage has the most micro-batches under way.

  SmallVector<double> sums(stages);
  const auto unevenness = [&] {
    std::ranges::fill(sums, 0);
    double squares = 0;
    for (int64_t chunk = 0, first = 0; chunk < chunks; first += counts[chunk++]) {
      const double cost = before[first + counts[chunk]] - before[first];
      sums[chunk % stages] += cost;
      squares += cost * cost;
    }
    return std::inner_product(sums.begin(), sums.end(), sums.begin(), squares);
  };
  while (true) {
    double least = unevenness() * (1 - 1e-9);
    std::optional<std::pair<int, int>> best;
    for (int from = 0; from < chunks; ++from) {
      for (int to = 0; to < chunks && counts[from] > 1; ++to) {
        --counts[from];
        ++counts[to];
        if (const double now = unevenness(); now < least)
          std::tie(least, best) = std::pair(now, std::pair(from, to));
        ++counts[from];
        --counts[to];
      }
    }
    if (!best)
      return counts;
    --counts[best->first];
    ++counts[best->second];
  }
}

} // namespace gptc
