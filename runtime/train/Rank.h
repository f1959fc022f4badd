// Makes this process one rank of its program's job.
#pragma once

#include "runtime/train/Executor.h"
#include "support/Config.h"

#include <functional>

namespace gptc {

/// What a command does on each rank. On all but rank 0, the stream discards what it is given.
/// Returns the exit status.
using RankWork = std::function<int(Executor &, std::FILE *)>;

/// Joins the launcher's job, if there is one, checks that all ranks have the same `command`,
/// configuration and program, and calls `work`. Alone, it throws as `work` does. In a job, a
/// failure ends every rank's process.
int runAsRank(const Program &program, const std::string &command, const Config &config,
              std::FILE *output, const RankWork &work);

/// Takes the place of a launcher, and returns the job's exit status. Throws `InputError` if the job
/// does not fit on one machine.
int launchRanks(const Program &program, const Config &config,
                std::span<const std::string> arguments);

} // namespace gptc
