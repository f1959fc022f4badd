// The order of samples, the schedule and the progress bar, each on its own.
#include "runtime/train/Batches.h"
#include "runtime/train/Progress.h"
#include "runtime/train/Schedule.h"
#include "support/data/Prefetcher.h"
#include "test/unit/support/data/DataFixture.h"

#include <algorithm>
#include <cmath>
#include <fcntl.h>
#include <future>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

namespace gptc {
namespace {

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

class Batches : public DataFixture {
protected:
  /// The ids 0 to `size` - 1, in samples of two.
  SampleStream upTo(int size, std::optional<uint64_t> seed, const Words &settings = {}) {
    write("ids.bin", bare(counting(0, size)));
    return {loadIds("ids.bin", settings).train, 2, seed};
  }

  /// Five samples from id 0, and twenty from id 100, weighted alike.
  Dataset blend() {
    write("a.bin", bare(counting(0, 11)));
    write("b.bin", bare(counting(100, 141)));
    return loadIds(R"([{"path": "a.bin", "weight": 1}, {"path": "b.bin", "weight": 1}])").train;
  }

  /// The first id of `count` samples, `stride` positions apart.
  static Ids starts(const SampleStream &stream, int64_t first, int64_t count, int64_t stride = 1) {
    Ids ids;
    Sample sample(2);
    for (int64_t i = 0; i < count; ++i) {
      stream.read(first + i * stride, sample);
      ids.push_back(sample.tokens[0]);
    }
    return ids;
  }
};

const BoundInput inputs[] = {{findBatchInput("tokens"), nullptr},
                             {findBatchInput("targets"), nullptr}};

TEST_F(Batches, SequentialSamplesOverlapByOneAndWrap) {
  MicroBatch batch(4, 2, inputs);
  // 7 has no place: it would need an 8.
  const SampleStream stream = upTo(8, std::nullopt, {"data.ignore_token=6"});
  batch.fill(stream, 1, 3);
  EXPECT_EQ(batch.countTargets(stream, 1, 3), 5);
  EXPECT_EQ(batch.tensors()[0].values, (Ids{2, 3, 4, 5, 0, 1, 0, 0}));
  EXPECT_EQ(batch.tensors()[1].values, (Ids{3, 4, 5, -1, 1, 2, -1, -1}));
  EXPECT_EQ(batch.countTargets(stream, 0, 6), 10);
}

TEST_F(Batches, EachEpochAndSeedShufflesAnew) {
  const auto epoch = [&](std::optional<uint64_t> seed, int64_t index) {
    MicroBatch batch(50, 2, inputs);
    batch.fill(upTo(101, seed), 50 * index, 50);
    return batch.tensors()[0].values;
  };
  EXPECT_TRUE(std::ranges::is_permutation(epoch(1, 0), epoch(std::nullopt, 0)));
  EXPECT_EQ(epoch(1, 1), epoch(1, 1));
  EXPECT_NE(epoch(1, 0), epoch(1, 1));
  EXPECT_NE(epoch(1, 1), epoch(2, 0));
}

TEST_F(Batches, LaterEpochsCutTheDataElsewhere) {
  const SampleStream stream = upTo(101, 1);
  std::set<int32_t> shifts;
  for (int64_t epoch = 0; epoch < 20; ++epoch) {
    const Ids ids = starts(stream, 50 * epoch, 50);
    const std::set distinct(ids.begin(), ids.end());
    EXPECT_EQ(distinct.size(), 50U);
    EXPECT_EQ(*distinct.rbegin(), 98); // The last sample has no room to move.
    shifts.insert(*distinct.begin());
  }
  EXPECT_EQ(shifts, (std::set{0, 1}));
}

TEST_F(Batches, ShardsAreShuffledAsOneFile) {
  write("a1.bin", llmc(counting(0, 33)));
  write("a2.bin", llmc(counting(33, 34)));
  write("a3.bin", llmc(counting(34, 101)));
  MicroBatch sharded(150, 2, inputs), whole = sharded;
  sharded.fill({loadIds("a?.bin").train, 2, 5}, 0, 150);
  whole.fill(upTo(101, 5), 0, 150);
  EXPECT_EQ(sharded.tensors()[0].values, whole.tensors()[0].values);
  EXPECT_EQ(sharded.tensors()[1].values, whole.tensors()[1].values);
}

TEST_F(Batches, EachSourceOfABlendHasItsOwnEpochs) {
  const SampleStream ordered(blend(), 2, std::nullopt), shuffled(blend(), 2, 1);
  EXPECT_EQ(ordered.samplesPerEpoch(), 25);
  EXPECT_EQ(starts(ordered, 0, 12), (Ids{0, 100, 2, 102, 4, 104, 6, 106, 8, 108, 0, 110}));
  EXPECT_TRUE(std::ranges::is_permutation(starts(shuffled, 0, 5, 2), starts(ordered, 0, 5, 2)));
  EXPECT_TRUE(std::ranges::is_permutation(starts(shuffled, 1, 20, 2), starts(ordered, 1, 20, 2)));
  EXPECT_NE(starts(shuffled, 1, 20, 2), starts(ordered, 1, 20, 2));
}

TEST_F(Batches, AHeldOutBlendTakesNoSampleTwice) {
  Dataset dataset = blend();
  dataset.heldOut = true;
  const SampleStream stream(dataset, 2, std::nullopt);
  EXPECT_EQ(starts(stream, 6, 6), (Ids{6, 106, 8, 108, 110, 112}));
  const Ids all = starts(stream, 0, stream.samplesPerEpoch());
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), 25U);
}

TEST_F(Batches, OnlyThePagesOfASampleAreBroughtIn) {
  const int64_t page = ::sysconf(_SC_PAGESIZE), pages = 4096, sequence = 2 * page; // Four pages.
  const auto path = writeSparse("a.bin", "", pages * page, "");
  const SampleStream stream(loadIds("a.bin").train, sequence, 1);
  const MappedFile file(path);
  const auto cached = [&] {
    std::vector<unsigned char> flags(pages);
    ::mincore(const_cast<char *>(file.bytes().data()), file.bytes().size(), flags.data());
    return std::ranges::count(flags, 1);
  };
  const Descriptor descriptor(::open(path.c_str(), O_RDONLY));
  ::posix_fadvise(descriptor.get(), 0, 0, POSIX_FADV_DONTNEED);
  struct statfs system{};
  if (::statfs(path.c_str(), &system) != 0 || system.f_type != EXT4_SUPER_MAGIC || cached() > 0)
    GTEST_SKIP() << "the counts of pages are those of ext4";

  Sample sample(sequence);
  stream.read(0, sample);
  EXPECT_EQ(cached(), 5);
  stream.readAhead(1, 10);
  for (int tries = 0; tries < 2000 && cached() < 55; ++tries)
    ::usleep(5000);
  EXPECT_EQ(cached(), 55);
  for (int64_t position = 1; position <= 10; ++position)
    stream.read(position, sample);
  EXPECT_EQ(cached(), 55);
}

TEST(Prefetcher, NeverMakesItsCallerWaitAndKeepsTheNewestRequests) {
  std::promise<void> disk, done;
  const std::future<void> ready = disk.get_future(), finished = done.get_future();
  int64_t fetched = 0;
  Prefetcher prefetcher([&](int64_t position) {
    ready.wait();
    ++fetched;
    if (position == 19'999)
      done.set_value();
  });
  for (int64_t first = 0; first < 20'000; first += 2)
    prefetcher.request({first, 2});
  disk.set_value();
  finished.wait();
  EXPECT_NEAR(fetched, 2 * 4096, 1); // One may have been under way.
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
