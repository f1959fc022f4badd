// The order of a rank's life: rendezvous, agreement, device, work, parting.
#include "runtime/train/Rank.h"

#include "runtime/job/ConnectedJob.h"
#include "runtime/job/LocalRanks.h"
#include "runtime/job/StopSignals.h"
#include "runtime/train/Agreement.h"
#include "support/Binding.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Format.h"

#include <cstdlib>

namespace gptc {

/// Left alone, both libraries listen on the machine's outer interfaces. A user's settings win.
static void keepLibrariesOnThisMachine() {
  ::setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  ::setenv("OMPI_MCA_pml", "ob1", 0);
  ::setenv("OMPI_MCA_btl", "self,vader", 0);
}

int runAsRank(const Program &program, const std::string &command, const Config &config,
              std::FILE *output, const RankWork &work) {
  watchStopSignals();
  requireLauncherSize(program.mesh.devices());
  const std::optional<Launcher> launcher = findLauncher();
  if (launcher && launcher->rank == 0)
    warnOfBinding(*launcher);
  const bool separateBuffers = config.flag("debug.separate_buffers");
  if (program.mesh.devices() == 1) {
    Executor executor(program, separateBuffers);
    return work(executor, output);
  }

  // The compiler has warned already if it was told how many ranks a machine has.
  if (const int each = launcher->localSize.value_or(launcher->size);
      launcher->rank == 0 && each % program.mesh.tensor &&
      each != config.integer("target.devices_per_node"))
    std::fprintf(stderr,
                 "warning: tensor ranks are on different machines, which is slow; choose a "
                 "'parallel.tensor' that divides the %d on each\n",
                 each);
  if (launcher->onOneMachine())
    keepLibrariesOnThisMachine();
  ConnectedJob job(*launcher, config.number("parallel.timeout_seconds"));
  // Destroying it waits for the device, so it must not be unwound by a failure.
  std::optional<Executor> executor;
  int status = 0;
  job.guard([&] {
    requireSame(job, "the command", command);
    requireSameConfig(job, config);
    requireSameProgram(job, program);
    job.barrier();
    const std::unique_ptr<std::FILE, int (*)(std::FILE *)> nowhere(std::fopen("/dev/null", "we"),
                                                                   std::fclose);
    if (!nowhere)
      throw RunError("cannot open /dev/null: " + lastSystemError());
    {
      const Job::Watch watch(job);
      executor.emplace(program, separateBuffers, job);
    }
    status = work(*executor, job.rank() == 0 ? output : nowhere.get());
    job.barrier();
    const Job::Watch watch(job);
    executor.reset();
  });
  return status;
}

int launchRanks(const Program &program, const Config &config,
                std::span<const std::string> arguments) {
  requireLauncherForMachines(config, program.fabric->library == Fabric::Library::Nccl);
  return runLocalRanks(program.fabric->library, program.mesh.devices(), arguments);
}

} // namespace gptc
