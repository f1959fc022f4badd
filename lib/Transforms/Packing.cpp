// Greedy by size: the largest go first, each into the lowest gap that stays free while it lives.
// Among equals the longest-lived go first, which stacks saved activations in the order that the
// backward pass frees them.
#include "gptc/Transforms/Packing.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace gptc {

std::vector<int64_t> packItems(std::span<const PackingItem> items) {
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) {
    return std::tuple(-items[index].bytes, items[index].first - items[index].last, index);
  });

  struct Placed {
    int64_t offset;
    PackingItem item;
  };
  std::vector<Placed> placed; // By offset.
  std::vector<int64_t> offsets(items.size());
  for (const size_t index : order) {
    const PackingItem &item = items[index];
    int64_t offset = 0;
    for (const Placed &other : placed) {
      if (other.offset >= offset + item.bytes)
        break;
      if (other.item.first <= item.last && item.first <= other.item.last)
        offset = std::max(offset, other.offset + other.item.bytes);
    }
    offsets[index] = offset;
    placed.insert(std::ranges::upper_bound(placed, offset, {}, &Placed::offset), {offset, item});
  }
  return offsets;
}

} // namespace gptc
