// Greedy: each item goes into the lowest gap that stays free while it lives. No one order of items
// is best for every program, so several are tried until one nearly reaches the live bytes.
#include "gptc/Transforms/Packing.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace gptc {
namespace {

struct Packed {
  std::vector<size_t> order;
  std::vector<int64_t> offsets;
  int64_t end = 0;
};

Packed packInOrder(std::span<const PackingItem> items, std::vector<size_t> order) {
  struct Placed {
    int64_t offset;
    PackingItem item;
  };
  std::vector<Placed> placed; // By offset.
  Packed packed{std::move(order), std::vector<int64_t>(items.size())};
  for (const size_t index : packed.order) {
    const PackingItem &item = items[index];
    int64_t offset = 0;
    for (const Placed &other : placed) {
      if (other.offset >= offset + item.bytes)
        break;
      if (other.item.first <= item.last && item.first <= other.item.last)
        offset = std::max(offset, other.offset + other.item.bytes);
    }
    packed.offsets[index] = offset;
    packed.end = std::max(packed.end, offset + item.bytes);
    placed.insert(std::ranges::upper_bound(placed, offset, {}, &Placed::offset), {offset, item});
  }
  return packed;
}

/// The highest priority comes first.
template <typename Priority>
std::vector<size_t> orderBy(std::span<const PackingItem> items, Priority priority) {
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](size_t index) { return std::pair(priority(items[index]), ~index); });
  return order;
}

/// The same order, but with the items that reach above `limit` first.
std::vector<size_t> promote(std::span<const PackingItem> items, const Packed &packed,
                            int64_t limit) {
  std::vector<size_t> order;
  order.reserve(items.size());
  for (const bool above : {true, false})
    for (const size_t index : packed.order)
      if ((packed.offsets[index] + items[index].bytes > limit) == above)
        order.push_back(index);
  return order;
}

int64_t peakLiveBytes(std::span<const PackingItem> items) {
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

} // namespace

std::vector<int64_t> packItems(std::span<const PackingItem> items) {
  const int64_t least = peakLiveBytes(items), enough = least + least / 100;
  // Among equals, putting the longest-lived first stacks saved activations in the order that the
  // backward pass frees them.
  const auto life = [](const PackingItem &item) { return item.last - item.first + 1; };
  Packed best = packInOrder(items, orderBy(items, [&](const PackingItem &item) {
                              return std::pair(item.bytes, life(item));
                            }));
  const auto improve = [&](Packed packed) {
    constexpr int promotions = 4;
    for (int round = 0; best.end > enough; ++round) {
      if (packed.end < best.end)
        best = packed;
      if (round == promotions || best.end <= enough)
        return;
      packed = packInOrder(items, promote(items, packed, enough));
    }
  };
  const auto attempt = [&](auto priority) {
    if (best.end > enough)
      improve(packInOrder(items, orderBy(items, priority)));
  };
  improve(best);
  attempt([&](const PackingItem &item) { return std::pair(life(item), item.bytes); });
  attempt([&](const PackingItem &item) {
    return static_cast<double>(item.bytes) * static_cast<double>(life(item));
  });
  return best.offsets;
}

} // namespace gptc
