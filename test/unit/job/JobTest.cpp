// Messages between ranks, and the ways in which a job ends.
#include "test/unit/job/Ranks.h"

#include <numeric>

namespace gptc {
namespace {

using testing::Each;
using testing::ElementsAre;
using namespace std::chrono_literals;

/// Stands for a call into a library that never returns.
[[noreturn]] void hang() {
  while (true)
    ::pause();
}

class JobTest : public RanksTest {};

TEST_F(JobTest, CarriesMessagesLargerThanASocketsBuffer) {
  const auto numbersOf = [](int rank) {
    std::vector<int> numbers(1 << 20);
    std::iota(numbers.begin(), numbers.end(), rank);
    return numbers;
  };
  const auto work = [&](Job &job) {
    std::vector<int> numbers = numbersOf(job.rank());
    constexpr int64_t bytes = sizeof(int) << 20;
    if (job.rank() != 0)
      job.sendToRoot(numbers.data(), bytes);
    for (int other = 2; job.rank() == 0 && other > 0; --other) {
      job.receive(other, numbers.data(), bytes);
      if (numbers != numbersOf(other))
        throw RunError("rank 0 got the wrong numbers");
    }
    job.broadcast(numbers.data(), bytes);
    if (numbers != numbersOf(1))
      throw RunError("the broadcast gave the wrong numbers");
  };
  EXPECT_THAT(run(3, work), Each(0));
  EXPECT_EQ(errorsOf(0) + errorsOf(1) + errorsOf(2), "");
}

TEST_F(JobTest, OneRanksBadInputIsTheJobsAndIsToldOnce) {
  const auto work = [](Job &job) {
    if (job.rank() == 2)
      throw InputError("no such file");
    hang();
  };
  EXPECT_THAT(run(3, work), Each(2));
  EXPECT_EQ(errorsOf(0) + errorsOf(1) + errorsOf(2), "error: rank 2: no such file\n");
}

TEST_F(JobTest, AFailureOfRankZeroReachesTheOthers) {
  const auto work = [](Job &job) {
    if (job.rank() == 0)
      throw RunError("the disk is full");
    job.barrier();
  };
  EXPECT_THAT(run(2, work), Each(1));
  EXPECT_EQ(errorsOf(0) + errorsOf(1), "error: the disk is full\n");
}

class LostRankTest : public RanksTest, public testing::WithParamInterface<int> {
protected:
  void expectSurvivorsToSay(int signal, const char *words) {
    const int lost = GetParam();
    for (int rank = 0; rank < 3; ++rank)
      start(rank, 3, [&](Job &job) {
        job.barrier();
        if (job.rank() == lost)
          std::raise(signal);
        const Job::Watch watch(job);
        hang();
      });
    for (const int rank : {(lost + 1) % 3, (lost + 2) % 3}) {
      EXPECT_EQ(statusOf(rank), 1);
      EXPECT_CONTAINS(errorsOf(rank), strFormat("error: rank {}{}", lost, words));
    }
  }
};

TEST_P(LostRankTest, Killed) {
  timeout = 1e6; // This needs no waiting.
  expectSurvivorsToSay(SIGKILL, " has gone");
}

TEST_P(LostRankTest, Stopped) {
  timeout = 2;
  expectSurvivorsToSay(SIGSTOP, " has been silent for 2.0 s");
}

INSTANTIATE_TEST_SUITE_P(Rank, LostRankTest, testing::Values(0, 2));

TEST_F(JobTest, ACollectiveThatNeverFinishesEndsTheJob) {
  timeout = 2;
  const auto work = [](Job &job) {
    if (job.rank() == 0)
      hang();
    const Job::Watch watch(job);
    hang();
  };
  EXPECT_THAT(run(2, work), Each(1));
  EXPECT_CONTAINS(errorsOf(0), "rank 1: the device has finished nothing for 2.0 s");
}

TEST_F(JobTest, BusyRanksMayOutlastTheTimeout) {
  timeout = 2;
  // Rank 0 is like one that saves weights, rank 1 is in a long entry, and rank 2 waits for both.
  const auto work = [](Job &job) {
    if (job.rank() == 0)
      std::this_thread::sleep_for(3500ms);
    if (job.rank() == 1) {
      const Job::Watch entry(job);
      for (int launch = 0; launch < 35; ++launch) {
        const Job::Watch watch(job);
        std::this_thread::sleep_for(100ms);
      }
    }
    job.barrier();
  };
  EXPECT_THAT(run(3, work), Each(0));
}

TEST_F(JobTest, NamesTheRanksThatNeverCame) {
  timeout = 2;
  for (const int rank : {0, 2})
    start(rank, 4, [](Job &) {});
  EXPECT_THAT((std::vector{statusOf(0), statusOf(2)}), ElementsAre(1, 1));
  EXPECT_CONTAINS(errorsOf(0), "ranks 1, 3 did not join the job within 2.0 s");
}

TEST_F(JobTest, GivesUpOnAnAbsentRankZero) {
  timeout = 0.2;
  start(1, 2, [](Job &) {});
  EXPECT_EQ(statusOf(1), 1);
  EXPECT_CONTAINS(errorsOf(1), "rank 1 could not reach rank 0");
}

} // namespace
} // namespace gptc
