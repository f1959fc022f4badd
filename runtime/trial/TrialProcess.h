// Runs a program's trials in a child process, so that a candidate which aborts, hangs or stops the
// GPU costs only itself.
#pragma once

#include "runtime/core/Trial.h"
#include "runtime/job/Job.h"

namespace gptc {

/// Tries the launches of `entries`. This process must not have used CUDA yet: a forked child could
/// not use it, and needs the GPU's memory for an arena of its own.
TrialResults runTrials(const Program &program, std::span<const Entry> entries, const Job &job,
                       const TrialPolicy &policy);

} // namespace gptc
