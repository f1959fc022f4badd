#include "lib/Transforms/Outline/Layout.h"

#include <gmock/gmock.h>

namespace gptc {
namespace {

using testing::ElementsAre;
using testing::Optional;

/// The keys of [2, 5] tokens with 4 query, 2 key and 2 value heads of size 6.
Layout keys() { return Layout::dense({2, 5, 8, 6}).slice(2, 4, 2); }

TEST(Layout, ASliceSpansFromItsFirstElementToItsLast) {
  EXPECT_EQ(keys().offset, 4 * 6);
  EXPECT_EQ(keys().extent(), 9 * 48 + 12);
}

TEST(Layout, ReshapeKeepsGapsThatStridesCanExpress) {
  const std::optional<Layout> matrix = keys().reshape({10, 12});
  ASSERT_TRUE(matrix);
  EXPECT_THAT(matrix->strides, ElementsAre(48, 1));
  EXPECT_EQ(matrix->offset, 24);
}

TEST(Layout, ReshapeRefusesToRunAcrossAGap) {
  EXPECT_FALSE(keys().reshape({20, 6}));
  EXPECT_FALSE(keys().reshape({120}));
}

TEST(Layout, ReshapeRefusesColumnsThatAreNotAdjacent) {
  EXPECT_FALSE(Layout::dense({4, 3}).slice(1, 1, 1).reshape({4}));
}

TEST(Layout, RowStrideNeedsEvenlySpacedRows) {
  EXPECT_THAT(keys().rowStride(2), Optional(48));
  EXPECT_FALSE(keys().rowStride(1));
}

} // namespace
} // namespace gptc
