#include "gptc/Analysis/PipelineSchedule.h"

#include <algorithm>
#include <gmock/gmock.h>
#include <random>

namespace gptc {
namespace {

using testing::HasSubstr;
using testing::Optional;
using StepKind = PipelineStep::Kind;

/// Stages whose forward pass, input gradients and weights' gradients each take `seconds()`.
std::vector<Stage> scheduled(
    int32_t count, int32_t interleave, bool defers, int32_t microBatches,
    const std::function<double()> &seconds = [] { return 1.0; }) {
  std::vector<Stage> stages(count);
  const int32_t last = count * interleave - 1;
  const auto add = [&](TaskKind kind, int32_t chunk, int parts) {
    stages[chunk % count].tasks.push_back({{kind, chunk}, parts * seconds(), 8, 8});
  };
  for (int32_t chunk = 0; chunk < last; ++chunk)
    add(TaskKind::Forward, chunk, 1);
  for (int32_t chunk = last; chunk >= 0; --chunk) {
    add(TaskKind::Backward, chunk, 1 + (chunk == last) + !defers);
    if (defers)
      add(TaskKind::Weights, chunk, 1);
  }
  for (int32_t stage = 0; stage < count; ++stage)
    add(TaskKind::Update, stage, 1);
  schedulePipeline(stages, microBatches);
  return stages;
}

double idleShare(const std::vector<Stage> &stages) {
  return idleShareOf(timePipeline(
      stages,
      [&](int32_t stage, int32_t task, int32_t) { return stages[stage].tasks[task].seconds; },
      [](int64_t) { return 0.0; }));
}

auto firstStep(Stage &stage, StepKind kind) {
  return std::ranges::find(stage.steps, kind, &PipelineStep::kind);
}

TEST(Schedule, IdlesAsTheFormulasSay) {
  EXPECT_NEAR(idleShare(scheduled(8, 1, false, 32)), 7.0 / (32 + 7), 1e-9);
  EXPECT_NEAR(idleShare(scheduled(8, 4, false, 32)), 7.0 / (4 * 32 + 7), 1e-9);
  EXPECT_LE(idleShare(scheduled(8, 1, true, 32)), 7.0 / (3 * 32 + 7) + 1e-9);
}

TEST(Schedule, KeepsAboutAMicroBatchForEachLaterStage) {
  const std::vector<Stage> stages = scheduled(8, 1, false, 32);
  for (int32_t stage = 0; stage < 8; ++stage)
    EXPECT_LE(stages[stage].slots, 8 - stage + 1) << stage;
}

TEST(Schedule, HasNoFaultAtAnySizeOrBalance) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed)
  const auto seconds = [&] { return std::uniform_real_distribution(0.1, 3.0)(random); };
  for (const int32_t count : {2, 3, 5, 8})
    for (const int32_t interleave : {1, 2, 3})
      for (const int32_t microBatches : {1, 2, 3, 7, 8, 13, 32})
        for (const bool defers : {false, true})
          EXPECT_EQ(findScheduleFault(scheduled(count, interleave, defers, microBatches, seconds),
                                      microBatches),
                    std::nullopt)
              << count << " stages, " << interleave << " chunks, " << microBatches;
}

TEST(ScheduleFaults, ASwappedSendAndReceive) {
  std::vector<Stage> stages = scheduled(2, 1, false, 4);
  const auto receive = firstStep(stages[0], StepKind::Receive);
  std::iter_swap(receive, std::find_if(receive, stages[0].steps.end(), [](const auto &step) {
                   return step.kind == StepKind::Send;
                 }));
  EXPECT_THAT(findScheduleFault(stages, 4), Optional(HasSubstr("the stages wait for each other")));
}

TEST(ScheduleFaults, EveryMissingWait) {
  const std::vector<Stage> sound = scheduled(3, 2, true, 6);
  for (size_t stage = 0; stage < sound.size(); ++stage) {
    for (int64_t step = 0; step < std::ssize(sound[stage].steps); ++step) {
      if (sound[stage].steps[step].kind != StepKind::Wait)
        continue;
      std::vector<Stage> stages = sound;
      stages[stage].steps.erase(stages[stage].steps.begin() + step);
      EXPECT_NE(findScheduleFault(stages, 6), std::nullopt) << stage << ", " << step;
    }
  }
}

TEST(ScheduleFaults, AMessageOfAnotherSize) {
  std::vector<Stage> stages = scheduled(2, 1, false, 2);
  stages[0].tasks[0].sentBytes *= 2;
  EXPECT_THAT(findScheduleFault(stages, 2), Optional(HasSubstr("goes astray")));
}

TEST(ScheduleFaults, TwoMicroBatchesInOneSlot) {
  std::vector<Stage> stages = scheduled(2, 1, false, 4);
  for (PipelineStep &step : stages[0].steps)
    step.slot = 0;
  EXPECT_THAT(findScheduleFault(stages, 4), Optional(HasSubstr("still needs")));
}

} // namespace
} // namespace gptc
