// Orders the tasks and messages of a pipeline's stages, checks such an order, and times it.
#pragma once

#include "support/contract/Pipeline.h"

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace gptc {

struct StageTask {
  TaskShape shape;
  double seconds = 0; ///< Positive, in any unit.
  int64_t sentBytes = 0, receivedBytes = 0;
};

struct Stage {
  std::vector<StageTask> tasks; ///< In the entry point's order.
  std::vector<PipelineStep> steps = {};
  int32_t slots = 0;
};

/// Fills in the steps and the slots: 1F1B, or with several chunks on a stage its interleaved form,
/// with `Weights` tasks in the gaps.
void schedulePipeline(std::span<Stage> stages, int32_t microBatches);

/// What is wrong with the steps, if anything: a deadlock even though every send waits for its
/// receive, a message that is not the one expected, a missing wait, or a task out of order.
std::optional<std::string> findScheduleFault(std::span<const Stage> stages, int32_t microBatches);

struct TimedTask {
  int32_t stage;
  TaskShape shape;
  int32_t microBatch;
  double start, end;
};

/// When each task runs, if a task takes `secondsOf(stage, task, microBatch)` and a message takes
/// `messageSeconds(bytes)`. The steps must have no fault.
std::vector<TimedTask>
timePipeline(std::span<const Stage> stages,
             const std::function<double(int32_t, int32_t, int32_t)> &secondsOf,
             const std::function<double(int64_t)> &messageSeconds);

/// The share of the stages' time, before the update, in which they run no task.
double idleShareOf(std::span<const TimedTask> tasks);

/// Where a micro-batch goes from task to task: forward through the chunks, then backward.
class TaskChain {
public:
  struct Place {
    int32_t stage, task;
    bool operator==(const Place &) const = default;
  };

  explicit TaskChain(std::span<const Stage> stages);

  /// The task that sends to this one, and the task that this one sends to.
  std::optional<Place> before(Place place) const { return neighbour(place, -1); }
  std::optional<Place> after(Place place) const { return neighbour(place, 1); }

private:
  std::optional<Place> neighbour(Place place, int step) const;

  std::vector<Place> places;
  std::vector<std::vector<int>> numbers; ///< Each task's index in `places`, or -1.
};

} // namespace gptc
