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
    Offload, ///< A transfer or a host kernel. It stays where it is, and runs beside what follows.
    Product,
    Other
  };

  Kind kind;
  std::vector<Access> accesses = {}; // NOLINT(readability-redundant-member-init)
  bool allocates = false;            ///< It is the first to use some scratch buffer.
  int queue = 0;                     ///< Tasks on one queue finish in order.

  bool onlyStarts() const { return kind == Collective || kind == Offload; }
};

struct ScheduleStep {
  size_t task;
  bool finishes; ///< Waits for a task that an earlier step started.
};

/// Steps that give the results of running `tasks` one by one. Without `overlap`, that is what they
/// do.
std::vector<ScheduleStep> scheduleTasks(std::span<const Task> tasks, bool overlap);

} // namespace gptc
