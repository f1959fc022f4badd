// Flash attention in bf16, at the head sizes that models use most.
#include "test/unit/cuda/AttentionFixture.h"

namespace gptc::cuda {
namespace {

using FlashBrainTest = AttentionFixture;

TEST_F(FlashBrainTest, LengthsAroundEveryEdgeOfATile) {
  for (const int length : {1, 15, 16, 17, 32, 33, 63, 64, 65, 127, 128, 129, 257})
    checkFlash<64, BFloat16>({1, length, 1, 1});
}

TEST_F(FlashBrainTest, ManyTiles) { checkFlash<64, BFloat16>({1, 1100, 1, 1}); }
TEST_F(FlashBrainTest, SequencesAndGroupedHeads) { checkFlash<64, BFloat16>({3, 70, 4, 2}); }
TEST_F(FlashBrainTest, Dropout) { checkFlash<24, BFloat16, true>({2, 131, 6, 2, 0.3F}); }

// At this head size the scale exceeds ln 2, which tries the floor of a query that sees no key yet.
TEST_F(FlashBrainTest, DocumentsStartAroundEveryEdgeOfATile) {
  checkFlash<24, BFloat16, true, Attends::Document>(
      {2, 270, 2, 1, 0.2F, 0, {1, 15, 16, 33, 64, 100, 127, 128, 129, 269, 270 + 200}});
}

// The boundaries are inside a block's tile, so single warps must skip too.
TEST_F(FlashBrainTest, SkipsTheTilesOfOtherDocuments) {
  checkFlash<24, BFloat16, true, Attends::Document>({1, 400, 1, 1, 0.2F, 0, {64, 192}, {64, 192}});
}

TEST_F(FlashBrainTest, WindowsEndAroundEveryEdgeOfATile) {
  for (const int window : {1, 16, 17, 33, 64, 65, 129})
    checkFlash<24, BFloat16, false, Attends::Sequence, WithWindow<24>>(
        {.samples = 1, .sequence = 270, .heads = 2, .keyHeads = 1, .window = window});
}

TEST_F(FlashBrainTest, SkipsTheTilesOutsideTheWindow) {
  checkFlash<24, BFloat16, false, Attends::Sequence, WithWindow<24>>(
      {1, 400, 1, 1, 0, 0, {}, {128, 192}, 64, 65});
}

TEST_F(FlashBrainTest, TilesFollowTheSharedMemory) {
  for (const int sm : {80, 89}) {
    emulate(sm);
    checkFlash<128, BFloat16>({1, 150, 2, 1});
    checkFlash<256, BFloat16>({1, 131, 1, 1});
  }
}

TEST(FlashTilingTest, EveryHeadSizeFitsBothKindsOfGpu) {
  for (const auto pass :
       {FlashPass::Forward, FlashPass::QueryGradient, FlashPass::KeyValueGradient})
    for (int size = 8; size <= cudaLargestHead; size += 8)
      for (const int limit : {tightSharedBytes, roomySharedBytes}) {
        const FlashTiling tiling =
            flashTiling(pass, size, size, size % 16 == 0, size % 24 == 0, limit);
        EXPECT_LE(tiling.sharedBytes(), limit);
        EXPECT_GE(tiling.visitedRows, 16);
        EXPECT_EQ(FlashTiling::strideFor(tiling.depth) / 8 % 2, 1);
      }
  EXPECT_GT(flashTiling(FlashPass::Forward, 256, 256, false, false, roomySharedBytes).sharedBytes(),
            tightSharedBytes);
}

} // namespace
} // namespace gptc::cuda
