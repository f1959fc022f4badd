// Runs a program's trials in a child process, so that a candidate that aborts, hangs or stops the
// GPU is disqualified without ending the job.
#pragma once

#include "runtime/core/Trial.h"
#include "runtime/job/Job.h"

namespace gptc {

/// Runs the trials for the launches of `entries`. This process must not have used CUDA yet: the
/// forked child could then not use CUDA, and it needs the GPU's memory for an arena of its own.
TrialResults runTrials(const Program &program, std::span<const Entry> entries, const Job &job,
                       const TrialPolicy &policy);

} // namespace gptc
