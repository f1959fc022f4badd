// Flash attention in fp16, whose finer rounding hides less, at awkward head sizes.
#include "test/unit/cuda/AttentionFixture.h"

namespace gptc::cuda {
namespace {

using FlashHalfTest = AttentionFixture;

TEST_F(FlashHalfTest, SmallestHead) { checkFlash<8, Float16>({2, 140, 2, 2}); }
TEST_F(FlashHalfTest, PaddedHead) { checkFlash<40, Float16>({2, 97, 3, 1, 0, 8}); }
TEST_F(FlashHalfTest, HeadOf80WithDropout) { checkFlash<80, Float16, true>({1, 200, 2, 1, 0.1F}); }
TEST_F(FlashHalfTest, PartsThatOverlap) { checkFlash<136, Float16>({2, 75, 2, 1}); }

TEST_F(FlashHalfTest, EveryOptionWithNarrowerValues) {
  for (const float softcap : {2.0F, 50.0F})
    checkFlash<40, Float16, true, Attends::Document, WithEverything<24>>(
        {2, 150, 4, 2, 0.2F, 0, {5, 100, 150 + 20}, {}, 0, 70, softcap});
}

TEST_F(FlashHalfTest, NarrowerValuesInParts) {
  checkFlash<192, Float16, false, Attends::Sequence, AttentionOptions<128>>({1, 140, 2, 1});
}

} // namespace
} // namespace gptc::cuda
