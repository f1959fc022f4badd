// Replays a pipeline's steps. It shares no reasoning with the scheduler, whose mistakes it is there
// to catch.
#include "gptc/Analysis/PipelineSchedule.h"

#include "support/base/Format.h"

#include <map>
#include <utility>

namespace gptc {
namespace {

using StepKind = PipelineStep::Kind;
using Fault = std::optional<std::string>;

std::string describeStep(int32_t stage, const PipelineStep &step) {
  constexpr const char *verbs[] = {"runs", "sends the result of", "receives the input of",
                                   "waits for a message of"};
  return strFormat("stage {} {} task {} for micro-batch {}", stage,
                   verbs[static_cast<int>(step.kind)], step.task, step.microBatch);
}

/// Follows one stage alone, as if its messages ended only when it waits for them.
class StageReplay {
public:
  StageReplay(const Stage &stage, int32_t number, const TaskChain &chain)
      : stage(stage), number(number), chain(chain), done(stage.tasks.size()) {}

  Fault run(int32_t microBatches) {
    for (const PipelineStep &step : stage.steps) {
      if (step.slot < 0 || step.slot >= stage.slots)
        return describeStep(number, step) + ", but has no such slot";
      if (const char *problem = take(step))
        return strFormat("{}, {}", describeStep(number, step), problem);
    }
    for (int32_t task = 0; task < std::ssize(stage.tasks); ++task)
      if (done[task] != (isUpdate(task) ? 1 : microBatches))
        return strFormat("stage {} runs task {} {} times", number, task, done[task]);
    return std::nullopt;
  }

private:
  using Owner = std::pair<int32_t, int32_t>; ///< A chunk and a micro-batch.

  bool isUpdate(int32_t task) const { return stage.tasks[task].shape.kind == TaskKind::Update; }
  bool isOfChunk(int32_t task, int32_t chunk) const {
    return !isUpdate(task) && stage.tasks[task].shape.chunk == chunk;
  }
  bool hasFinished(Owner owner) const {
    for (int32_t task = 0; task < std::ssize(stage.tasks); ++task)
      if (isOfChunk(task, owner.first) && done[task] <= owner.second)
        return false;
    return true;
  }

  const char *take(const PipelineStep &step) {
    if (step.kind == StepKind::Wait)
      return open.erase(step.other) ? nullptr : "which is not under way";
    if (isUpdate(step.task)) {
      ++done[step.task];
      return &step == &stage.steps.back() && open.empty() ? nullptr : "before all else has ended";
    }
    const Owner owner{stage.tasks[step.task].shape.chunk, step.microBatch};
    const Owner previous = owners.try_emplace(step.slot, owner).first->second;
    if (slots.try_emplace(owner, step.slot).first->second != step.slot)
      return "in another slot than its earlier steps";
    if (previous != owner && (!hasFinished(previous) || step.kind == StepKind::Send))
      return "in a slot that another micro-batch still needs";
    owners[step.slot] = owner;
    for (const auto &[message, other] : open)
      if (other.slot == step.slot &&
          (previous != owner || (step.kind == StepKind::Run &&
                                 (other.kind == StepKind::Send || other.task == step.task))))
        return "without waiting for a message in its slot";
    if (step.kind == StepKind::Run)
      return takeRun(step, owner.first);
    if ((done[step.task] > step.microBatch) != (step.kind == StepKind::Send))
      return "on the wrong side of the task";
    if (step.kind == StepKind::Receive)
      received[{step.task, step.microBatch}] = true;
    open[++messages] = step;
    return nullptr;
  }

  const char *takeRun(const PipelineStep &step, int32_t chunk) {
    if (chain.before({number, step.task}) && !received[{step.task, step.microBatch}])
      return "before it has received its input";
    for (int32_t task = 0; task < step.task; ++task)
      if (isOfChunk(task, chunk) && done[task] <= step.microBatch)
        return "before an earlier task of its chunk";
    // Gradients are summed in the micro-batches' order, and the last one's are then reduced.
    return done[step.task]++ == step.microBatch ? nullptr : "out of the micro-batches' order";
  }

  const Stage &stage;
  const int32_t number;
  const TaskChain &chain;
  std::vector<int32_t> done; ///< The micro-batches that each task has run.
  std::map<int32_t, PipelineStep> open;
  std::map<int32_t, Owner> owners;
  std::map<Owner, int32_t> slots;
  std::map<std::pair<int32_t, int32_t>, bool> received;
  int32_t messages = 0;
};

/// Follows all stages, as if a message held both of its stages up until it was through.
Fault findDeadlock(std::span<const Stage> stages, const TaskChain &chain) {
  std::vector<size_t> next(stages.size());
  const auto messageOf = [&](int32_t stage) -> const PipelineStep * {
    for (; next[stage] < stages[stage].steps.size(); ++next[stage])
      if (const PipelineStep &step = stages[stage].steps[next[stage]];
          step.kind == StepKind::Send || step.kind == StepKind::Receive)
        return &step;
    return nullptr;
  };
  for (bool moved = true; std::exchange(moved, false);) {
    for (int32_t from = 0; from < std::ssize(stages); ++from) {
      const PipelineStep *send = messageOf(from);
      if (!send || send->kind != StepKind::Send || send->other < 0 ||
          send->other >= std::ssize(stages))
        continue;
      const int32_t to = send->other;
      const PipelineStep *receive = messageOf(to);
      if (!receive || receive->kind != StepKind::Receive || receive->other != from)
        continue;
      if (chain.after({from, send->task}) != TaskChain::Place{to, receive->task} ||
          send->microBatch != receive->microBatch ||
          stages[from].tasks[send->task].sentBytes != stages[to].tasks[receive->task].receivedBytes)
        return strFormat("a message goes astray: {}, and {}", describeStep(from, *send),
                         describeStep(to, *receive));
      ++next[from];
      ++next[to];
      moved = true;
    }
  }
  std::vector<std::string> stuck;
  for (int32_t stage = 0; stage < std::ssize(stages); ++stage)
    if (const PipelineStep *step = messageOf(stage))
      stuck.push_back(describeStep(stage, *step));
  return stuck.empty() ? Fault() : "the stages wait for each other: " + join(stuck, "; ");
}

} // namespace

std::optional<std::string> findScheduleFault(std::span<const Stage> stages, int32_t microBatches) {
  const TaskChain chain(stages);
  for (const Stage &stage : stages)
    for (const PipelineStep &step : stage.steps)
      if (step.task < 0 || step.task >= std::ssize(stage.tasks))
        return "a step names a task that its stage does not have";
  if (Fault fault = findDeadlock(stages, chain))
    return fault;
  for (int32_t stage = 0; stage < std::ssize(stages); ++stage)
    if (Fault fault = StageReplay(stages[stage], stage, chain).run(microBatches))
      return fault;
  return std::nullopt;
}

} // namespace gptc
