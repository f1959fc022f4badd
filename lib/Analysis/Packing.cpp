// Greedy: each item goes into the lowest gap that is free for its whole lifetime. No item order is
// best for every program, so several are tried, until one comes close to the peak of live bytes.
#include "gptc/Analysis/Packing.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

namespace gptc {

template <typename Priority>
static std::vector<int64_t> packInOrder(std::span<const PackingItem> items, Priority priority) {
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](size_t index) { return std::pair(priority(items[index]), ~index); });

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

static int64_t peakLiveBytes(std::span<const PackingItem> items) {
  std::map<int64_t, int64_t> changes;
  for (const PackingItem &item : items) {
    changes[item.first] += item.bytes;
    changes[item.last + 1] -= item.bytes;
  }
  int64_t live = 0, peak = 0;
  for (const auto &[time, change] : changes)
    peak = std::max(peak, live += change);
  return peak;
}

std::vector<int64_t> packItems(std::span<const PackingItem> items) {
  const int64_t least = peakLiveBytes(items), enough = least + least / 200;
  std::vector<int64_t> best;
  int64_t bestEnd = INT64_MAX;
  const auto attempt = [&](auto priority) {
    if (bestEnd <= enough)
      return;
    std::vector<int64_t> offsets = packInOrder(items, priority);
    int64_t end = 0;
    for (size_t index = 0; index < items.size(); ++index)
      end = std::max(end, offsets[index] + items[index].bytes);
    if (end < bestEnd)
      std::tie(bestEnd, best) = std::pair(end, std::move(offsets));
  };
  // Putting the longest-lived first stacks saved activations in the order that the backward pass
  // frees them.
  const auto life = [](const PackingItem &item) { return item.last - item.first + 1; };
  attempt([&](const PackingItem &item) { return std::pair(item.bytes, life(item)); });
  attempt([&](const PackingItem &item) { return std::pair(life(item), item.bytes); });
  attempt([&](const PackingItem &item) {
    return static_cast<double>(item.bytes) * static_cast<double>(life(item));
  });
  attempt([&](const PackingItem &item) { return std::pair(item.bytes, -item.first); });
  return best;
}

} // namespace gptc
