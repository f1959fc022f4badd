// NCCL ranks are started directly, with torchrun's environment variables. MPI ranks need mpirun.
#include "runtime/job/LocalRanks.h"

#include "runtime/job/MpirunLog.h"
#include "runtime/job/OutputRelay.h"
#include "runtime/job/PrivateNetwork.h"
#include "runtime/job/Supervisor.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"
#include "support/system/Launcher.h"

#include <random>
#include <sys/prctl.h>
#include <unistd.h>

namespace gptc {

static constexpr const char *marker = "--as-local-rank";

/// Turns the progress bar off. mpirun gives its ranks a terminal even if its own output is a file.
static void disownTerminal() { ::setenv("TERM", "dumb", 1); }

static std::vector<std::string> rankCommand(std::span<const std::string> arguments) {
  std::vector<std::string> command{std::filesystem::read_symlink("/proc/self/exe"), marker};
  // Prefix each argument with "+", because mpirun would interpret words such as ":" and "--mca"
  // even after the program's name.
  for (const std::string &word : arguments)
    command.push_back("+" + word);
  return command;
}

static int runDirectly(int ranks, const std::vector<std::string> &command) {
  ::setenv("TORCHELASTIC_RUN_ID", strFormat("{}-{}", ::getpid(), std::random_device()()).c_str(),
           1);
  for (const char *name : {"WORLD_SIZE", "LOCAL_WORLD_SIZE"})
    ::setenv(name, std::to_string(ranks).c_str(), 1);
  Supervisor supervisor;
  for (int rank = 0; rank < ranks; ++rank)
    supervisor.start({strFormat("rank {}", rank), command, [rank] {
                        for (const char *name : {"RANK", "LOCAL_RANK"})
                          ::setenv(name, std::to_string(rank).c_str(), 1);
                      }});
  return supervisor.wait();
}

static int runWithMpirun(int ranks, const std::vector<std::string> &command, bool readsInput) {
  if (!::isatty(STDOUT_FILENO))
    disownTerminal();
  // Stay on this machine, even inside a scheduler's allocation.
  ::setenv("OMPI_MCA_plm", "isolated", 1);
  ::setenv("OMPI_MCA_ras", "^gridengine,lsf,slurm,tm", 1);

  // Use the mpirun of the linked MPI library. If it is missing, as when this executable has moved
  // to another machine, use the mpirun on the PATH.
  const char *mpirun = ::access(GPTC_MPIRUN, X_OK) == 0 ? GPTC_MPIRUN : "mpirun";
  std::vector<std::string> words{mpirun,
                                 "-n",
                                 std::to_string(ranks),
                                 "--allow-run-as-root",
                                 "--oversubscribe",
                                 "--bind-to",
                                 "none",
                                 "--stdin",
                                 readsInput ? "0" : "none"};
  words.insert(words.end(), command.begin(), command.end());

  // No option keeps mpirun from listening on every interface, so run it in a network namespace that
  // has only the loopback interface.
  const bool isolate = canEnterPrivateNetwork();
  if (!isolate)
    std::fputs("note: this system allows no network namespace, so mpirun's own port is open to"
               " other machines\n",
               stderr);
  OutputRelay relay;
  const auto prepare = [&] {
    relay.connect();
    if (isolate && !enterPrivateNetwork())
      throw RunError("cannot make a network namespace for mpirun: " + lastSystemError());
  };
  const MpirunLog log;
  Supervisor supervisor;
  supervisor.start({"mpirun", words, prepare, true});
  relay.start();
  const int status = supervisor.wait();
  log.report();
  return status;
}

int runLocalRanks(Fabric::Library library, int ranks, std::span<const std::string> arguments,
                  bool readsInput) {
  // Without a port, the rendezvous uses the job's own Unix socket, which cannot already be in use.
  ::unsetenv("MASTER_PORT");
  const std::vector<std::string> command = rankCommand(arguments);
  return library == Fabric::Library::Mpi ? runWithMpirun(ranks, command, readsInput)
                                         : runDirectly(ranks, command);
}

std::vector<std::string> attachToParent(std::span<const std::string> words) {
  if (words.empty() || words.front() != marker) {
    if (environmentText("OMPI_COMM_WORLD_RANK"))
      disownTerminal();
    return {words.begin(), words.end()};
  }
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  MpirunLog::detach();
  std::vector<std::string> arguments;
  for (const std::string &word : words.subspan(1))
    arguments.push_back(word.substr(1));
  return arguments;
}

} // namespace gptc
