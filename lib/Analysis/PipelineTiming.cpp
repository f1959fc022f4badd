// Works out when the tasks of a finished schedule run.
#include "gptc/Analysis/PipelineSchedule.h"

#include <algorithm>
#include <map>

namespace gptc {

std::vector<TimedTask>
timePipeline(std::span<const Stage> stages,
             const std::function<double(int32_t, int32_t, int32_t)> &secondsOf,
             const std::function<double(int64_t)> &messageSeconds) {
  const TaskChain chain(stages);
  std::vector<TimedTask> timed;
  std::map<std::tuple<int32_t, int32_t, int32_t>, double> ends;
  std::vector<size_t> next(stages.size());
  std::vector<double> clocks(stages.size());
  const auto run = [&](int32_t stage, const PipelineStep &step, double start) {
    clocks[stage] = start + secondsOf(stage, step.task, step.microBatch);
    ends[{stage, step.task, step.microBatch}] = clocks[stage];
    timed.push_back(
        {stage, stages[stage].tasks[step.task].shape, step.microBatch, start, clocks[stage]});
  };
  for (size_t before = 1; before != timed.size();) {
    before = timed.size();
    for (int32_t stage = 0; stage < std::ssize(stages); ++stage) {
      for (; next[stage] + 1 < stages[stage].steps.size(); ++next[stage]) {
        const PipelineStep &step = stages[stage].steps[next[stage]];
        if (step.kind != PipelineStep::Kind::Run)
          continue;
        double start = clocks[stage];
        if (const std::optional<TaskChain::Place> sender = chain.before({stage, step.task})) {
          const auto sent = ends.find({sender->stage, sender->task, step.microBatch});
          if (sent == ends.end())
            break;
          start = std::max(start, sent->second +
                                      messageSeconds(stages[stage].tasks[step.task].receivedBytes));
        }
        run(stage, step, start);
      }
    }
  }
  // The update starts with a sum over all stages.
  const double drained = std::ranges::max(clocks);
  for (int32_t stage = 0; stage < std::ssize(stages); ++stage)
    run(stage, stages[stage].steps.back(), drained);
  return timed;
}

double idleShareOf(std::span<const TimedTask> tasks) {
  double busy = 0, end = 0;
  int32_t stages = 0;
  for (const TimedTask &task : tasks) {
    if (task.shape.kind == TaskKind::Update)
      continue;
    busy += task.end - task.start;
    end = std::max(end, task.end);
    stages = std::max(stages, task.stage + 1);
  }
  return stages ? 1 - busy / (end * stages) : 0;
}

} // namespace gptc
