// A rank's phases, in order: rendezvous, consistency checks, start-up trial, device set-up, the
// command's work, and shutdown.
#include "runtime/app/Rank.h"

#include "runtime/job/ConnectedJob.h"
#include "runtime/job/LocalRanks.h"
#include "runtime/job/StopSignals.h"
#include "runtime/train/Agreement.h"
#include "runtime/trial/TrialProcess.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/run/Inputs.h"
#include "support/system/Binding.h"
#include "support/system/Files.h"
#include "support/system/ScratchFolder.h"
#include "support/weights/RunFolder.h"

#include <cstdlib>

namespace gptc {

/// By default, NCCL and Open MPI listen on external interfaces. A user's own settings still win.
static void keepLibrariesOnThisMachine() {
  ::setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  ::setenv("OMPI_MCA_pml", "ob1", 0);
  ::setenv("OMPI_MCA_btl", "self,vader", 0);
}

static TrialPolicy::Timing timingFor(const Config &config) {
  using enum TrialPolicy::Timing;
  if (config.is(keys::cuda::tune, "auto")) // Times measured on the emulator are meaningless.
    return config.is(keys::target::kind, "cuda") ? IfRemembered : Never;
  return config[keys::cuda::tune] ? Always : Never;
}

/// Rank 0 chooses the kernels for all ranks, so that one file of choices reproduces the whole job
/// bit for bit. The other ranks then check that those choices work on their machines too.
static TrialResults chooseKernels(const Program &program, const RankCommand &command, Job &job) {
  if (command.config.is(keys::target::kind, "cpu"))
    return {};
  TrialResults results;
  if (job.rank() == 0) {
    TrialPolicy policy{timingFor(command.config), KernelChoices::load(command.savedChoices)};
    // Its own stage comes first, so that its banner says how each of those kernels was chosen.
    results = runTrials(program, command.entries, job, policy);
    for (size_t stage = 1; stage < program.allStages().size(); ++stage) {
      policy.saved = results.choices;
      TrialResults other = runTrials(program.allStages()[stage], command.entries, job, policy);
      for (const std::string &note : other.notes)
        results.notes.push_back(strFormat("stage {}: {}", stage, note));
      results.choices.byProblem.merge(other.choices.byProblem);
    }
  }
  const std::string choices = broadcastList(job, results.choices.toJson());
  if (job.rank() == 0)
    return results;
  return runTrials(program.ofRank(job.rank()), command.entries, job,
                   {TrialPolicy::Timing::Never, KernelChoices::fromJson(choices, "rank 0")});
}

int runAsRank(const Program &program, const RankCommand &command, std::FILE *output) {
  const Config &config = command.config;
  watchStopSignals();
  requireLauncherSize(program.mesh.devices());
  const std::optional<Launcher> launcher = findLauncher();
  if (launcher && launcher->rank == 0)
    warnOfBinding(*launcher);
  const bool separateBuffers = config[keys::debug::separateBuffers];
  if (program.mesh.devices() == 1) {
    Executor executor(program, separateBuffers, Job::alone(),
                      chooseKernels(program, command, Job::alone()));
    return command.work(executor, output);
  }

  // The compiler has warned already if it was told how many ranks a machine has.
  if (const int each = launcher->localSize.value_or(launcher->size);
      launcher->rank == 0 && each % program.mesh.tensor &&
      each != config[keys::target::devicesPerNode])
    printTo(stderr,
            "warning: tensor ranks are on different machines, which is slow; choose a "
            "'parallel.tensor' that divides the {} on each\n",
            each);
  if (launcher->onOneMachine())
    keepLibrariesOnThisMachine();
  ConnectedJob job(*launcher, config[keys::parallel::timeoutSeconds]);
  // The host may wait for a whole step at once, and the estimate may be far too low.
  constexpr int64_t margin = 4;
  job.allowWork(static_cast<double>(margin * Manifest::fromJson(program.manifest).stepSeconds));
  // Declared outside `guard`, so that a failure does not destroy the executor: its destructor waits
  // for the device.
  std::optional<Executor> executor;
  int status = 0;
  job.guard([&] {
    requireSame(job, "the command", command.summary);
    requireSameConfig(job, config);
    requireSameProgram(job, program);
    TrialResults trials = chooseKernels(program, command, job);
    job.barrier();
    const std::unique_ptr<std::FILE, int (*)(std::FILE *)> nowhere(std::fopen("/dev/null", "we"),
                                                                   std::fclose);
    if (!nowhere)
      throw RunError("cannot open /dev/null: " + lastSystemError());
    {
      const Job::Watch watch(job);
      executor.emplace(program, separateBuffers, job, std::move(trials));
    }
    if (job.rank() > 0) // Rank 0 prints its notes in the banner.
      for (const std::string &note : executor->trials().notes)
        printTo(stderr, "warning: rank {}: {}\n", job.rank(), note);
    status = command.work(*executor, job.rank() == 0 ? output : nowhere.get());
    job.barrier();
    const Job::Watch watch(job);
    executor.reset();
  });
  return status;
}

int launchRanks(const Program &program, const RankCommand &command,
                std::span<const std::string> arguments,
                const std::optional<std::string> &configArgument) {
  const Config &config = command.config;
  requireLauncherForMachines(config, program.fabric->library == Fabric::Library::Nccl);
  // Pass the configuration to the ranks as text, since mpirun does not pass on open files. Long
  // text goes in a temporary file, since mpirun puts the whole command line into one variable.
  constexpr size_t longestInline = 32 << 10;
  std::string text = config.toJson();
  std::optional<ScratchFolder> folder;
  if (configArgument && text.size() > longestInline) {
    const std::filesystem::path file = folder.emplace("gptc-ranks") / runFiles::config;
    OutputFile(file).write(text);
    text = strFormat("@{}", file);
  }
  std::vector<std::string> words(arguments.begin(), arguments.end());
  for (size_t index = 0; configArgument && index < words.size(); ++index) {
    if (words[index] == "--config=" + *configArgument)
      words[index] = "--config=" + text;
    else if (index > 0 && words[index - 1] == "--config" && words[index] == *configArgument)
      words[index] = text;
  }
  return runLocalRanks(program.fabric->library, program.mesh.devices(), words, command.readsInput);
}

} // namespace gptc
