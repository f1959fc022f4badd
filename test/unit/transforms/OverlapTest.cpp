#include "gptc/Analysis/Overlap.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace gptc {
namespace {

constexpr int buffers = 6, bytes = 4;
using Memory = std::array<std::array<uint64_t, bytes>, buffers>;

/// Writes a hash of everything that the task reads or overwrites, so any reordering shows.
void execute(const Task &task, uint64_t hash, Memory &memory) {
  for (const Access &access : task.accesses)
    for (int64_t i = access.begin; i < access.end; ++i)
      hash = hash * 1000003 + memory[access.buffer][i];
  for (const Access &access : task.accesses)
    for (int64_t i = access.begin; access.writes && i < access.end; ++i)
      memory[access.buffer][i] = hash;
}

TEST(Overlap, RandomProgramsKeepTheirResultsWheneverCollectivesRun) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  int reordered = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<Task> tasks;
    Memory expected{};
    for (uint64_t number = 0; number < 20; ++number) {
      Task &task = tasks.emplace_back(
          Task{static_cast<Task::Kind>(below(4)), {}, below(2) == 0, static_cast<int>(below(2))});
      for (const bool writes : {false, true}) {
        const int64_t begin = below(bytes);
        task.accesses.push_back({below(buffers), begin, begin + 1 + below(bytes - begin), writes});
      }
      execute(task, number + 1, expected);
    }

    const std::vector<ScheduleStep> steps = scheduleTasks(tasks, true);
    reordered += steps.front().task != 0;
    for (const bool late : {false, true}) {
      Memory memory{};
      for (const ScheduleStep step : steps)
        if (step.finishes == (late && tasks[step.task].isAsync()))
          execute(tasks[step.task], step.task + 1, memory);
      ASSERT_EQ(memory, expected) << "trial " << trial;
    }
  }
  EXPECT_GT(reordered, 50);
}

} // namespace
} // namespace gptc
