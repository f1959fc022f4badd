// The order of samples, the schedule and the progress bar, each on its own.
#include "runtime/train/Batches.h"
#include "runtime/train/Progress.h"
#include "runtime/train/Schedule.h"
#include "test/unit/support/Testing.h"

#include <algorithm>
#include <cmath>
#include <fcntl.h>
#include <numeric>
#include <unistd.h>

namespace gptc {
namespace {

using Ids = std::vector<int32_t>;

TEST(Permute, ReachesEveryIndexOnce) {
  for (const int64_t size : {1, 2, 3, 255, 256, 257, 4099}) {
    std::set<int64_t> seen;
    for (int64_t index = 0; index < size; ++index)
      seen.insert(permute(index, size, 7));
    EXPECT_EQ(std::ssize(seen), size);
    EXPECT_EQ(*seen.rbegin(), size - 1);
  }
}

TEST(Permute, ScattersNeighbours) {
  // Two uniform points are a third of the range apart on average; the error here is about 0.004.
  constexpr int64_t size = 5'000'000'000, pairs = 4000;
  double distance = 0;
  for (int64_t index = 0; index < pairs; ++index)
    distance +=
        static_cast<double>(std::abs(permute(index, size, 7) - permute(index + 1, size, 7)));
  EXPECT_NEAR(distance / pairs / size, 1.0 / 3, 0.02);
}

class Batches : public FolderTest {
protected:
  /// The ids 0 to `size` - 1, in samples of two.
  SampleStream counting(int size, std::optional<uint64_t> seed) {
    std::vector<uint16_t> ids(size);
    std::iota(ids.begin(), ids.end(), 0);
    return {Tokens::fromFile(write("ids.bin", bytesOf(ids)), size), 2, seed};
  }
};

TEST_F(Batches, SequentialSamplesOverlapByOneAndWrap) {
  MicroBatch batch(4, 2, 6);
  const SampleStream stream = counting(8, std::nullopt); // 7 has no place: it would need an 8.
  EXPECT_EQ(batch.fill(stream, 1, 3), 5);
  EXPECT_EQ(batch.tokens(), (Ids{2, 3, 4, 5, 0, 1, 0, 0}));
  EXPECT_EQ(batch.targets(), (Ids{3, 4, 5, -1, 1, 2, -1, -1}));
  EXPECT_EQ(batch.countTargets(stream, 0, 6), 10);
}

TEST_F(Batches, EachEpochAndSeedShufflesAnew) {
  const auto epoch = [&](std::optional<uint64_t> seed, int64_t index) {
    MicroBatch batch(50, 2, std::nullopt);
    batch.fill(counting(101, seed), 50 * index, 50);
    return batch.tokens();
  };
  EXPECT_TRUE(std::ranges::is_permutation(epoch(1, 0), epoch(std::nullopt, 0)));
  EXPECT_EQ(epoch(1, 1), epoch(1, 1));
  EXPECT_NE(epoch(1, 0), epoch(1, 1));
  EXPECT_NE(epoch(1, 1), epoch(2, 0));
}

TEST_F(Batches, LaterEpochsCutTheDataElsewhere) {
  const SampleStream stream = counting(101, 1);
  std::set<int32_t> shifts;
  for (int64_t epoch = 0; epoch < 20; ++epoch) {
    std::set<int32_t> starts;
    Ids window(3);
    for (int64_t sample = 0; sample < 50; ++sample) {
      stream.read(50 * epoch + sample, window);
      starts.insert(window[0]);
    }
    EXPECT_EQ(starts.size(), 50U);
    EXPECT_EQ(*starts.rbegin(), 98); // The last sample has no room to move.
    shifts.insert(*starts.begin());
  }
  EXPECT_EQ(shifts, (std::set{0, 1}));
}

Schedule schedule(const std::vector<std::string> &assignments) {
  return Schedule(Config::fromJson(R"({"model": {"model_type": "gpt2"},
      "train": {"seq_len": 1, "global_batch": 1, "steps": 11},
      "optimizer": {"lr": 10, "min_lr": 2, "warmup_steps": 3}})")
                      .withRunTimeAssignments(assignments));
}

TEST(Schedule, WarmsUpThenDecays) {
  const Schedule cosine = schedule({});
  EXPECT_EQ(cosine.rate(0), 10.0 / 4);
  EXPECT_EQ(cosine.rate(2), 10.0 * 3 / 4);
  EXPECT_EQ(cosine.rate(3), 10);
  EXPECT_DOUBLE_EQ(cosine.rate(5), 2 + 4 * (1 + std::sqrt(0.5))); // A quarter of the way.
  EXPECT_EQ(cosine.rate(100), 2);
  EXPECT_EQ(schedule({"optimizer.schedule=linear"}).rate(5), 8);
  EXPECT_EQ(schedule({"optimizer.schedule=constant"}).rate(100), 10);
  EXPECT_EQ(schedule({"optimizer.decay_steps=3"}).rate(3), 2);
}

TEST(Progress, DrawsABarOnATerminalAndErasesIt) {
  const Descriptor screen(::posix_openpt(O_RDWR | O_NOCTTY));
  if (screen.get() < 0 || ::unlockpt(screen.get()) != 0)
    GTEST_SKIP() << "no pseudo-terminals here";
  ::setenv("TERM", "xterm", 1);
  std::FILE *terminal = ::fdopen(::open(::ptsname(screen.get()), O_WRONLY | O_NOCTTY), "w");
  ASSERT_NE(terminal, nullptr);
  StepResult result{};
  result.step = result.targets = 1;
  result.seconds = 10;
  Progress(terminal, 10, 5).showStep(result);
  std::fclose(terminal);

  std::string shown;
  for (char byte = 0; ::read(screen.get(), &byte, 1) == 1;)
    shown += byte;
  EXPECT_CONTAINS(shown, "\r 10% [###...");
  EXPECT_TRUE(shown.ends_with("1m 30s left\x1b[K\r\x1b[K")) << shown;
}

} // namespace
} // namespace gptc
