// Orders kernels, collectives and offloading so that they run side by side.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace gptc {

/// Bytes `begin` to `end` of a numbered buffer. Different buffers share no bytes.
struct Access {
  int64_t buffer, begin, end;
  bool writes;
};

inline bool conflict(const Access &a, const Access &b) {
  return a.buffer == b.buffer && (a.writes || b.writes) && a.begin < b.end && b.begin < a.end;
}

struct Task {
  enum Kind {
    Collective,
    Offload, ///< A transfer or a host kernel. It is not reordered, and overlaps later tasks.
    Product,
    Other
  };

  Kind kind;
  std::vector<Access> accesses = {}; // NOLINT(readability-redundant-member-init)
  bool allocates = false;            ///< The task is the first to use some scratch buffer.
  int queue = 0;                     ///< Tasks on one queue finish in order.

  bool isAsync() const { return kind == Collective || kind == Offload; }
};

struct ScheduleStep {
  size_t task;
  bool finishes; ///< Waits for a task that an earlier step started.
};

/// Returns a schedule that gives the same results as running `tasks` in order. Without `overlap`,
/// the tasks do run one at a time.
std::vector<ScheduleStep> scheduleTasks(std::span<const Task> tasks, bool overlap);

} // namespace gptc
