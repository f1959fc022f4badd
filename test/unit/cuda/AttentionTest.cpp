// The plain tiles, which need no tensor cores.
#include "test/unit/cuda/AttentionFixture.h"

namespace gptc::cuda {
namespace {

using AttentionTest = AttentionFixture;

TEST_F(AttentionTest, OneToken) { checkPlain<24>({2, 1, 2, 2}); }
TEST_F(AttentionTest, PartOfATile) { checkPlain<24>({3, 37, 2, 2}); }
TEST_F(AttentionTest, WholeTiles) { checkPlain<64>({1, 128, 1, 1}); }
TEST_F(AttentionTest, OneTokenPastATile) { checkPlain<80>({2, 65, 1, 1}); }
TEST_F(AttentionTest, GroupedHeadsWithDropout) { checkPlain<24>({2, 131, 6, 2, 0.3F}); }
TEST_F(AttentionTest, OddHeadSize) { checkPlain<7>({2, 70, 3, 1, 0.1F}); }
TEST_F(AttentionTest, ViewsAlignedToFourBytes) { checkPlain<64>({1, 50, 2, 1, 0, 1}); }
TEST_F(AttentionTest, LargestHead) { checkPlain<256>({1, 67, 1, 1}); }

TEST_F(AttentionTest, DocumentsStartAroundEveryEdgeOfATile) {
  checkPlain<24, float, Attends::Document>(
      {2, 150, 2, 1, 0.2F, 0, {1, 63, 64, 65, 149, 150 + 130}});
}

TEST_F(AttentionTest, SkipsTheTilesOfOtherDocuments) {
  checkPlain<24, float, Attends::Document>({1, 170, 1, 1, 0, 0, {64, 128}, {64, 128}});
}

TEST_F(AttentionTest, SkipsTheTilesOutsideTheWindow) {
  checkPlain<24, float, Attends::Sequence, WithWindow<24>>(
      {1, 330, 1, 1, 0, 0, {}, {128, 192}, 64, 65});
}

TEST_F(AttentionTest, EveryOptionWithNarrowerValues) {
  for (const int window : {1, 70})
    checkPlain<40, float, Attends::Document, WithEverything<24>>(
        {2, 150, 4, 2, 0.2F, 0, {5, 100, 150 + 20}, {}, 0, window, 2});
}

TEST_F(AttentionTest, HalfWidthHeadsThatTensorCoresCannotTake) {
  checkPlain<12, BFloat16>({2, 70, 2, 1, 0.1F, 1});
  EXPECT_THAT(descriptions[0], testing::HasSubstr("head size is no multiple of 8"));
}

TEST_F(AttentionTest, GpusBeforeAmpere) {
  emulate(75);
  check<Float16>(
      64, {1, 70, 2, 2},
      makeFlashAttention<64, Float16, false, false, Attends::Sequence, AttentionOptions<64>, 75>,
      makeFlashAttention<64, Float16, true, false, Attends::Sequence, AttentionOptions<64>, 75>);
  EXPECT_THAT(descriptions[1], testing::HasSubstr("built for sm_75"));
}

} // namespace
} // namespace gptc::cuda
