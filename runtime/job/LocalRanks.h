// Starts one process of this executable for each rank, when no launcher has done so.
#pragma once

#include "runtime/job/Fabric.h"

#include <span>
#include <string>
#include <vector>

namespace gptc {

/// Returns the job's exit status. Throws `RunError`.
/// Rank 0 is sure to get the standard input only with `readsInput`.
int runLocalRanks(Fabric::Library library, int ranks, std::span<const std::string> arguments,
                  bool readsInput = false);

/// Adapts this process to whatever started it, and returns the user's arguments, decoded from the
/// command line `words`. From here on, a rank started by `runLocalRanks` dies with its parent.
std::vector<std::string> attachToParent(std::span<const std::string> words);

} // namespace gptc
