// Runs this executable once for each rank, where no launcher has done that.
#pragma once

#include "runtime/job/Fabric.h"

#include <span>
#include <string>
#include <vector>

namespace gptc {

/// Returns the job's exit status. Throws `RunError`.
int runLocalRanks(Fabric::Library library, int ranks, std::span<const std::string> arguments);

/// Adapts this process to whatever started it, and returns the user's arguments among its `words`.
/// A rank of `runLocalRanks` dies with its parent from here on.
std::vector<std::string> meetParent(std::span<const std::string> words);

} // namespace gptc
