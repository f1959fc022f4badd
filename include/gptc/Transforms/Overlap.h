// Orders kernels and collectives so that the two run side by side.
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

struct Task {
  enum Kind { Collective, Product, Other };

  Kind kind;
  std::vector<Access> accesses = {}; // NOLINT(readability-redundant-member-init)
  bool allocates = false;            ///< It is the first to use some scratch buffer.
  int queue = 0;                     ///< Collectives on one queue finish in order.
};

struct ScheduleStep {
  size_t task;
  bool finishes; ///< Waits for a collective that an earlier step started.
};

/// Steps that give the results of running `tasks` one by one. Without `overlap`, that is what they
/// do.
std::vector<ScheduleStep> scheduleTasks(std::span<const Task> tasks, bool overlap);

} // namespace gptc
