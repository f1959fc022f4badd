// A simulation of the stages gives each message a place in one global order: the time at which its
// task ends. Both ends start their messages in that order, so the earliest unfinished message can
// always finish, even if a send blocks its stage.
#include "gptc/Analysis/PipelineSchedule.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <deque>
#include <map>

namespace gptc {

using Place = TaskChain::Place;

TaskChain::TaskChain(std::span<const Stage> stages) {
  std::map<std::pair<bool, int32_t>, Place> ordered;
  for (int32_t stage = 0; stage < std::ssize(stages); ++stage) {
    numbers.emplace_back(stages[stage].tasks.size(), -1);
    for (int32_t task = 0; task < std::ssize(stages[stage].tasks); ++task) {
      const auto [kind, chunk] = stages[stage].tasks[task].shape;
      if (kind == TaskKind::Forward || kind == TaskKind::Backward)
        ordered[{kind == TaskKind::Backward, kind == TaskKind::Backward ? -chunk : chunk}] = {stage,
                                                                                              task};
    }
  }
  for (const auto &[key, place] : ordered) {
    numbers[place.stage][place.task] = static_cast<int>(places.size());
    places.push_back(place);
  }
}

std::optional<Place> TaskChain::neighbour(Place place, int step) const {
  const int number = numbers[place.stage][place.task];
  if (number < 0 || number + step < 0 || number + step >= std::ssize(places))
    return std::nullopt;
  return places[number + step];
}

namespace {

struct TaskRun {
  int32_t task, microBatch;
  double end = 0;
};

/// Whether the task is its chunk's first, or its last, for a micro-batch.
bool opensSlot(const Stage &stage, int32_t task) {
  return std::none_of(stage.tasks.begin(), stage.tasks.begin() + task, [&](const StageTask &each) {
    return each.shape.chunk == stage.tasks[task].shape.chunk;
  });
}
bool closesSlot(const Stage &stage, int32_t task) {
  return std::none_of(stage.tasks.begin() + task + 1, stage.tasks.end(),
                      [&](const StageTask &each) {
                        return each.shape.kind != TaskKind::Update &&
                               each.shape.chunk == stage.tasks[task].shape.chunk;
                      });
}

/// Micro-batches go through a stage's chunks in groups, each at least as large as the pipeline.
class MicroBatchGroups {
public:
  MicroBatchGroups(int32_t microBatches, int32_t stages)
      : microBatches(microBatches), groups(std::max(1, microBatches / stages)) {}

  int32_t largest() const { return (microBatches + groups - 1) / groups; }

  std::vector<TaskRun> through(std::span<const int32_t> tasks) const {
    std::vector<TaskRun> runs;
    for (int64_t group = 0; group < groups; ++group)
      for (const int32_t task : tasks)
        for (int64_t each = group * microBatches / groups;
             each < (group + 1) * microBatches / groups; ++each)
          runs.push_back({task, static_cast<int32_t>(each)});
    return runs;
  }

private:
  int32_t microBatches, groups;
};

/// Decides when each stage runs each task.
class StageSimulation {
public:
  /// A `Weights` task goes into a gap that is at least `fill` times as long as the task.
  StageSimulation(std::span<const Stage> stages, int32_t microBatches, double fill)
      : runs(stages.size()), stages(stages), chain(stages), fill(fill), states(stages.size()) {
    for (int32_t stage = 0; stage < std::ssize(stages); ++stage) {
      order(stage, microBatches);
      states[stage].ends.assign(stages[stage].tasks.size(),
                                std::vector<double>(microBatches, INFINITY));
    }
    while (runEarliest() || unblock()) {
    }
  }

  std::vector<std::vector<TaskRun>> runs;
  double seconds = 0;

private:
  struct State {
    std::deque<TaskRun> waiting, deferred;
    std::vector<std::vector<double>> ends; ///< By task and micro-batch.
    double clock = 0;
    int32_t open = 0; ///< The slots in use.
  };

  /// Some forward tasks, then one forward and one backward in turn, then the remaining backward.
  void order(int32_t stage, int32_t microBatches) {
    std::vector<int32_t> forward, backward;
    for (int32_t task = 0; task < std::ssize(stages[stage].tasks); ++task) {
      const TaskKind kind = stages[stage].tasks[task].shape.kind;
      if (kind == TaskKind::Backward && opensSlot(stages[stage], task))
        forward.push_back(-1); // The last chunk's forward pass runs with its backward pass.
      if (kind == TaskKind::Forward || kind == TaskKind::Backward)
        (kind == TaskKind::Forward ? forward : backward).push_back(task);
    }
    const auto count = static_cast<int32_t>(stages.size()),
               chunks = static_cast<int32_t>(forward.size());
    const MicroBatchGroups groups(microBatches, count);
    const int32_t later = count - 1 - stage;
    const int32_t warmUp = chunks == 1 ? later : 2 * later + (chunks - 1) * groups.largest();
    mostOpen = std::max(mostOpen, warmUp + 1);
    const std::vector<TaskRun> forwards = groups.through(forward),
                               backwards = groups.through(backward);
    for (int64_t next = 0; next < std::ssize(forwards) + warmUp; ++next) {
      if (next < std::ssize(forwards) && forwards[next].task >= 0)
        states[stage].waiting.push_back(forwards[next]);
      if (next >= warmUp && !backwards.empty())
        states[stage].waiting.push_back(backwards[next - warmUp]);
    }
  }

  /// When the task's input arrives; infinite if its sender has not run yet.
  double arrivalOf(int32_t stage, const TaskRun &run) const {
    const std::optional<Place> sender = chain.before({stage, run.task});
    return sender ? states[sender->stage].ends[sender->task][run.microBatch] : 0;
  }

  /// When the stage would start its next task, and whether that is one that it has put off.
  std::pair<double, bool> nextStart(int32_t stage) const {
    const State &state = states[stage];
    const double arrival =
        state.waiting.empty() ? INFINITY : arrivalOf(stage, state.waiting.front());
    if (state.deferred.empty())
      return {std::max(state.clock, arrival), false};
    const double gap = arrival - state.clock;
    const bool fills =
        gap > 0 && gap >= fill * stages[stage].tasks[state.deferred.front().task].seconds;
    if (fills || (state.open >= mostOpen && opensSlot(stages[stage], state.waiting.front().task)))
      return {state.clock, true};
    return {std::max(state.clock, arrival), false};
  }

  bool runEarliest() {
    int32_t stage = 0;
    std::pair<double, bool> earliest{INFINITY, false};
    for (int32_t each = 0; each < std::ssize(stages); ++each)
      if (const std::pair<double, bool> start = nextStart(each); start < earliest)
        std::tie(stage, earliest) = std::pair(each, start);
    if (std::isinf(earliest.first))
      return false;
    State &state = states[stage];
    std::deque<TaskRun> &queue = earliest.second ? state.deferred : state.waiting;
    TaskRun &run = runs[stage].emplace_back(queue.front());
    queue.pop_front();
    const std::vector<StageTask> &tasks = stages[stage].tasks;
    state.clock = run.end = earliest.first + tasks[run.task].seconds;
    state.ends[run.task][run.microBatch] = run.end;
    state.open += opensSlot(stages[stage], run.task) - closesSlot(stages[stage], run.task);
    if (tasks[run.task + 1].shape.kind == TaskKind::Weights)
      state.deferred.push_back({run.task + 1, run.microBatch});
    seconds = std::max(seconds, run.end);
    return true;
  }

  /// Groups of unequal sizes can leave every stage waiting. One then takes a later task first.
  bool unblock() {
    for (int32_t stage = 0; stage < std::ssize(stages); ++stage) {
      std::deque<TaskRun> &waiting = states[stage].waiting;
      const auto ready = std::ranges::find_if(
          waiting, [&](const TaskRun &run) { return std::isfinite(arrivalOf(stage, run)); });
      if (ready != waiting.end()) {
        std::rotate(waiting.begin(), ready, ready + 1);
        return true;
      }
    }
    return false;
  }

  std::span<const Stage> stages;
  const TaskChain chain;
  const double fill;
  std::vector<State> states;
  int32_t mostOpen = 0; ///< No stage puts off so much that it needs more slots than the first.
};

struct StageMessage {
  double time;
  Place from, to;
  int32_t microBatch;
};

/// Turns one stage's runs and messages into steps.
class StepWriter {
public:
  StepWriter(Stage &stage, int32_t number) : stage(stage), number(number) {}

  /// `messages` are this stage's, in the global order. A receive starts as early as that allows.
  void write(std::span<const TaskRun> runs, std::span<const StageMessage> messages) {
    auto next = messages.begin();
    for (const TaskRun &run : runs) {
      for (; next != messages.end() && next->to.stage == number && next->time <= run.end; ++next)
        start(PipelineStep::Kind::Receive, next->to.task, next->microBatch, next->from.stage);
      const int32_t slot = slotOf(run.task, run.microBatch);
      wait([&](const Open &each) {
        return each.step.slot == slot &&
               (each.step.kind == PipelineStep::Kind::Send || each.step.task == run.task);
      });
      stage.steps.push_back({PipelineStep::Kind::Run, run.task, run.microBatch, slot, 0});
      if (next != messages.end() && next->from == Place{number, run.task} &&
          next->microBatch == run.microBatch)
        start(PipelineStep::Kind::Send, run.task, run.microBatch, next++->to.stage);
      if (closesSlot(stage, run.task)) {
        owners.erase({stage.tasks[run.task].shape.chunk, run.microBatch});
        freed.push_back(slot);
      }
    }
    assert(next == messages.end());
    wait([](const Open &) { return true; });
  }

private:
  struct Open {
    PipelineStep step;
    int32_t message;
  };

  int32_t slotOf(int32_t task, int32_t microBatch) {
    const auto [owner, isNew] = owners.try_emplace({stage.tasks[task].shape.chunk, microBatch});
    if (isNew && freed.empty()) {
      owner->second = stage.slots++;
    } else if (isNew) {
      owner->second = freed.front();
      freed.pop_front();
      wait([slot = owner->second](const Open &each) { return each.step.slot == slot; });
    }
    return owner->second;
  }

  void start(PipelineStep::Kind kind, int32_t task, int32_t microBatch, int32_t other) {
    const PipelineStep step{kind, task, microBatch, slotOf(task, microBatch), other};
    stage.steps.push_back(step);
    open.push_back({step, ++started});
  }

  void wait(const auto &isNeeded) {
    std::erase_if(open, [&](const Open &each) {
      if (!isNeeded(each))
        return false;
      stage.steps.push_back({PipelineStep::Kind::Wait, each.step.task, each.step.microBatch,
                             each.step.slot, each.message});
      return true;
    });
  }

  Stage &stage;
  const int32_t number;
  std::map<std::pair<int32_t, int32_t>, int32_t> owners; ///< By chunk and micro-batch.
  std::deque<int32_t> freed;
  std::vector<Open> open;
  int32_t started = 0;
};

} // namespace

void schedulePipeline(std::span<Stage> stages, int32_t microBatches) {
  std::vector<std::vector<TaskRun>> runs;
  double shortest = INFINITY;
  for (const double fill : {1.0, 0.5, 0.0})
    if (StageSimulation simulation(stages, microBatches, fill); simulation.seconds < shortest)
      std::tie(shortest, runs) = std::pair(simulation.seconds, std::move(simulation.runs));

  const TaskChain chain(stages);
  std::vector<StageMessage> messages;
  for (int32_t stage = 0; stage < std::ssize(stages); ++stage)
    for (const TaskRun &run : runs[stage])
      if (const std::optional<Place> receiver = chain.after({stage, run.task}))
        messages.push_back({run.end, {stage, run.task}, *receiver, run.microBatch});
  std::ranges::sort(messages, {},
                    [](const StageMessage &each) { return std::pair(each.time, each.from.stage); });

  for (int32_t number = 0; number < std::ssize(stages); ++number) {
    Stage &stage = stages[number];
    std::vector<StageMessage> own;
    std::ranges::copy_if(messages, std::back_inserter(own), [&](const StageMessage &each) {
      return each.from.stage == number || each.to.stage == number;
    });
    StepWriter(stage, number).write(runs[number], own);
    stage.steps.push_back({PipelineStep::Kind::Run, static_cast<int32_t>(stage.tasks.size()) - 1,
                           microBatches - 1, 0, 0});
  }
}

} // namespace gptc
