#include "gptc/Analysis/Packing.h"

#include <gmock/gmock.h>

#include <random>

namespace gptc {
namespace {

using testing::ElementsAre;

TEST(Packing, ItemsThatMeetInOneLaunchStayApart) {
  EXPECT_THAT(packItems({{{256, 0, 1}, {256, 1, 2}, {256, 2, 3}}}), ElementsAre(0, 256, 0));
}

TEST(Packing, SmallItemsFillTheGapOfALargeOne) {
  // 1024 at 0, then 512 above it; the two small ones come after the first has died.
  EXPECT_THAT(packItems({{{1024, 0, 1}, {512, 0, 9}, {256, 2, 3}, {256, 3, 4}}}),
              ElementsAre(0, 1024, 0, 256));
}

TEST(Packing, RandomItemsNeverOverlap) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the test must repeat.
  std::vector<PackingItem> items(500);
  for (PackingItem &item : items) {
    item.bytes = 256 * (1 + random() % 40);
    item.first = random() % 300;
    item.last = item.first + random() % 50;
  }
  const std::vector<int64_t> offsets = packItems(items);
  for (size_t a = 0; a < items.size(); ++a) {
    for (size_t b = 0; b < a; ++b) {
      const bool together = items[a].first <= items[b].last && items[b].first <= items[a].last;
      const bool overlap =
          offsets[a] < offsets[b] + items[b].bytes && offsets[b] < offsets[a] + items[a].bytes;
      ASSERT_FALSE(together && overlap) << "items " << a << " and " << b;
    }
  }
}

} // namespace
} // namespace gptc
