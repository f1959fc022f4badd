#include "support/data/Packing.h"

#include <cmath>
#include <gtest/gtest.h>
#include <numeric>
#include <random>

namespace gptc {
namespace {

/// Packs 5,000 lengths, checks the result, and returns its share of padding.
template <typename Distribution>
double paddingOf(Distribution distribution, int64_t capacity) {
  std::mt19937 generator(static_cast<unsigned>(capacity));
  std::vector<int64_t> lengths(5000), filled;
  for (int64_t &length : lengths)
    length = std::clamp<int64_t>(std::llround(distribution(generator)), 1, capacity);
  const std::vector<int64_t> sequences = packIntoSequences(lengths, capacity);
  for (size_t record = 0; record < lengths.size(); ++record) {
    EXPECT_LE(sequences[record], std::ssize(filled));
    filled.resize(std::max(std::ssize(filled), sequences[record] + 1));
    filled[sequences[record]] += lengths[record];
  }
  EXPECT_LE(std::ranges::max(filled), capacity);
  return 1 - static_cast<double>(std::reduce(filled.begin(), filled.end())) /
                 static_cast<double>(std::ssize(filled) * capacity);
}

TEST(SequencePacking, LeavesLittlePadding) {
  EXPECT_LT(paddingOf(std::lognormal_distribution(5.5, 0.8), 1024), 0.01);
  EXPECT_LT(paddingOf(std::lognormal_distribution(7.0, 1.0), 32768), 0.01);
  EXPECT_LT(paddingOf(std::uniform_real_distribution(1.0, 2048.0), 2048), 0.03);
  EXPECT_LT(paddingOf(std::normal_distribution(53.0, 3.0), 512), 0.03);
  // Best fit, longest first, pairs the long records here, and pads by about a tenth.
  EXPECT_LT(paddingOf(std::uniform_real_distribution(60.0, 110.0), 256), 0.03);
  EXPECT_LT(paddingOf(std::normal_distribution(600.0, 100.0), 2048), 0.03);
}

// Stored runs resume with this packing.
TEST(SequencePacking, IsStable) {
  const std::vector<int64_t> lengths{5, 3, 3, 4, 2, 10, 3, 3, 7};
  EXPECT_EQ(packIntoSequences(lengths, 10), (std::vector<int64_t>{0, 1, 2, 1, 0, 3, 0, 1, 2}));
  EXPECT_TRUE(packIntoSequences({}, 10).empty());
}

} // namespace
} // namespace gptc
