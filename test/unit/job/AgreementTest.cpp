// What may differ between ranks, and what may not.
#include "runtime/train/Agreement.h"

#include "test/unit/job/Ranks.h"

namespace gptc {
namespace {

class AgreementTest : public RanksTest {
protected:
  /// What the job prints.
  std::string complaint(const Work &check) {
    const std::vector<int> statuses = run(2, check);
    EXPECT_THAT(statuses, testing::Each(errorsOf(0).empty() ? 0 : 2));
    return errorsOf(0);
  }

  std::string complaintIfRankOneSets(const std::vector<std::string> &assignments) {
    const Config config = Config::fromJson(R"({
        "model": {"model_type": "gpt2"}, "data": {"train": "/a/text.txt"},
        "train": {"seq_len": 4, "global_batch": 4, "steps": 3}})");
    return complaint([&](Job &job) {
      requireSameConfig(job, job.rank() == 0 ? config : config.withAssignments(assignments));
    });
  }
};

TEST_F(AgreementTest, NamesTheRankAndTheKey) {
  EXPECT_CONTAINS(complaintIfRankOneSets({"train.seed=7"}),
                  "rank 1: 'train.seed' is 7, but on rank 0 it is 1337");
}

TEST_F(AgreementTest, ThreadsAndPathsAreEachMachinesOwn) {
  EXPECT_EQ(complaintIfRankOneSets({"target.threads=3", "data.train=/b/text.txt"}), "");
  EXPECT_CONTAINS(complaintIfRankOneSets({"debug.gradients=/b/g"}), "'debug.gradients'");
}

TEST_F(AgreementTest, ComparesTheOrderAndTheCountsOfCollectives) {
  static constexpr KernelInfo kernels[] = {{"all_reduce", "collective", nullptr},
                                           {"all_gather", "collective", nullptr},
                                           {"norm", "generated", nullptr}};
  static constexpr uint32_t counts[] = {8, 0, 8, 1};
  const auto launch = [](int kernel, int count = 0) {
    return LaunchInfo{kernel, 1, 0, 1, 1, -1, 2 * count};
  };
  const auto complaintIfRankOneRuns = [&](const std::vector<LaunchInfo> &launches) {
    const std::vector first{launch(0), launch(1), launch(2)};
    return complaint([&](Job &job) {
      Program program{};
      program.kernels = kernels;
      program.immediates = counts;
      program.entries[static_cast<int>(Entry::Last)] = job.rank() == 0 ? first : launches;
      requireSameProgram(job, program);
    });
  };
  EXPECT_EQ(complaintIfRankOneRuns({launch(0), launch(1), launch(2)}), "");
  EXPECT_CONTAINS(complaintIfRankOneRuns({launch(1), launch(0), launch(2)}),
                  "sequence of collectives in 'last'");
  EXPECT_CONTAINS(complaintIfRankOneRuns({launch(0), launch(1, 1), launch(2)}),
                  "sequence of collectives in 'last'");
  EXPECT_CONTAINS(complaintIfRankOneRuns({launch(0), launch(1)}), "kernels in 'last'");
}

TEST_F(AgreementTest, EveryRankLearnsOfOneRanksFailure) {
  EXPECT_EQ(complaint([](Job &job) {
              EXPECT_EQ(firstFailure(job, [] {}), "");
              const auto work = [&] {
                if (job.rank() == 1)
                  throw RunError("full");
              };
              EXPECT_EQ(firstFailure(job, work), "full");
            }),
            "");
}

} // namespace
} // namespace gptc
