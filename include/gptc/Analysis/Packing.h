// Places buffers with known lifetimes in one range of bytes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace gptc {

struct PackingItem {
  int64_t bytes;
  int64_t first, last; ///< Inclusive.
};

/// An offset for each item, such that items that are live together do not overlap. Each offset is a
/// sum of sizes, so aligned sizes give aligned offsets.
std::vector<int64_t> packItems(std::span<const PackingItem> items);

} // namespace gptc
