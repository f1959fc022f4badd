// Earlier passes place collectives well, so the scheduler keeps the order, with three exceptions:
//
// - A collective that needs no new memory is hoisted to just after its last conflicting task.
// - The next collective starts as soon as its input is ready, if that is only a few tasks early.
// - A collective that its successor would wait for moves, with its producers, ahead of a nearby
//   independent GEMM. Under tensor parallelism, dX then comes first, and dW hides its reduction.
#include "gptc/Analysis/Overlap.h"

#include <algorithm>
#include <deque>
#include <set>

namespace gptc {
namespace {

constexpr size_t lookAhead = 4;

using gptc::conflict;

bool conflict(const Task &one, const Task &other) {
  for (const Access &a : one.accesses)
    for (const Access &b : other.accesses)
      if (conflict(a, b))
        return true;
  return false;
}

class Scheduler {
public:
  Scheduler(std::span<const Task> tasks, bool overlap) : tasks(tasks), overlap(overlap) {
    for (size_t task = 0; task < tasks.size(); ++task) {
      auto place = waiting.end();
      if (overlap && isCollective(task) && !tasks[task].allocates)
        while (place != waiting.begin() && !conflict(tasks[place[-1]], tasks[task]))
          --place;
      // Collectives hoisted to the same place keep their order.
      while (place != waiting.end() && isCollective(*place))
        ++place;
      waiting.insert(place, task);
    }
  }

  std::vector<ScheduleStep> run() {
    while (!waiting.empty()) {
      const auto next = waiting.begin() + static_cast<ptrdiff_t>(overlap ? choose() : 0);
      const size_t task = *next;
      waiting.erase(next);
      issue(task);
    }
    while (!underWay.empty())
      finish(underWay.front());
    return std::move(steps);
  }

private:
  bool isCollective(size_t task) const { return tasks[task].kind == Task::Collective; }

  /// The running tasks that must finish before `task`, and the tasks ahead of them on their queues.
  std::vector<size_t> awaitedBy(size_t task) const {
    std::vector<size_t> awaited;
    std::set<int> queues;
    for (size_t place = underWay.size(); place > 0; --place) {
      const size_t other = underWay[place - 1];
      if (!overlap || conflict(tasks[other], tasks[task]))
        queues.insert(tasks[other].queue);
      if (queues.contains(tasks[other].queue))
        awaited.push_back(other);
    }
    std::ranges::reverse(awaited);
    return awaited;
  }

  bool canGoNow(size_t place) const {
    const size_t task = waiting[place];
    return awaitedBy(task).empty() &&
           std::none_of(waiting.begin(), waiting.begin() + static_cast<ptrdiff_t>(place),
                        [&](size_t earlier) { return conflict(tasks[earlier], tasks[task]); });
  }

  bool conflictAt(size_t place, size_t other) const {
    return other < waiting.size() && conflict(tasks[waiting[place]], tasks[waiting[other]]);
  }

  /// The place in `waiting` of the task to issue.
  size_t choose() const {
    const size_t end = std::min(waiting.size(), lookAhead);
    size_t next = 0;
    while (next < end && !isCollective(waiting[next]))
      ++next;
    if (next < end && !steps.empty() && conflict(tasks[steps.back().task], tasks[waiting[next]]) &&
        canGoNow(next))
      return next;

    for (size_t urgent = 1; urgent < end && tasks[waiting[0]].kind == Task::Product; ++urgent)
      if (isCollective(waiting[urgent]) && conflictAt(urgent, urgent + 1) && !conflictAt(0, urgent))
        for (size_t place = 1; place <= urgent; ++place)
          if ((place == urgent || conflictAt(place, urgent)) && canGoNow(place))
            return place;
    return 0;
  }

  void issue(size_t task) {
    for (const size_t awaited : awaitedBy(task))
      finish(awaited);
    steps.push_back({task, false});
    // An offload task may never be awaited, yet it holds its buffers until it finishes. So finish
    // the previous task on this queue now.
    if (tasks[task].kind == Task::Offload)
      if (const auto before = std::ranges::find(underWay, tasks[task].queue,
                                                [&](size_t other) { return tasks[other].queue; });
          before != underWay.end())
        finish(*before);
    if (tasks[task].isAsync())
      underWay.push_back(task);
  }

  void finish(size_t task) {
    steps.push_back({task, true});
    std::erase(underWay, task);
  }

  std::span<const Task> tasks;
  bool overlap;
  std::deque<size_t> waiting, underWay;
  std::vector<ScheduleStep> steps;
};

} // namespace

std::vector<ScheduleStep> scheduleTasks(std::span<const Task> tasks, bool overlap) {
  return Scheduler(tasks, overlap).run();
}

} // namespace gptc
