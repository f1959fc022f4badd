// Makes this process one rank of its program's job.
#pragma once

#include "runtime/train/Executor.h"
#include "support/config/Config.h"

#include <functional>

namespace gptc {

/// What the arguments ask of each rank.
struct RankCommand {
  std::string summary; ///< What must be the same on all ranks, besides the configuration.
  Config config;
  std::vector<Entry> entries; ///< The entry points whose kernels the start-up trial chooses.
  /// Does the command's work, and returns the exit status. On every rank but 0, the output stream
  /// discards what is written to it.
  std::function<int(Executor &, std::FILE *)> work;
  std::filesystem::path savedChoices = {}; ///< A `KernelChoices` file, which need not exist.
  bool readsInput = false;                 ///< Whether rank 0 reads the standard input.
};

/// Joins the launcher's job, if there is one, checks that all ranks have the same command and
/// program, and runs `command.work`. With one device, exceptions propagate to the caller. With
/// several, a failure ends every rank's process.
int runAsRank(const Program &program, const RankCommand &command, std::FILE *output);

/// Takes the place of a launcher, and returns the job's exit status. Throws `InputError` if the job
/// does not fit on one machine. `configArgument` is the value of `--config` among the arguments.
int launchRanks(const Program &program, const RankCommand &command,
                std::span<const std::string> arguments,
                const std::optional<std::string> &configArgument = {});

} // namespace gptc
