// Gives all the ranks of a job one list, or one failure.
#pragma once

#include "runtime/job/Job.h"

#include <functional>
#include <string>

namespace gptc {

/// Gives every rank the string or vector of rank 0.
template <typename List>
List broadcastList(Job &job, List list) {
  int64_t size = std::ssize(list);
  job.broadcast(&size, sizeof size);
  list.resize(size);
  job.broadcast(list.data(), size * sizeof list.front());
  return list;
}

/// Runs `work` on every rank. Returns, on every rank, the error message of the lowest rank on which
/// it threw, or an empty string.
std::string firstFailure(Job &job, const std::function<void()> &work);

} // namespace gptc
