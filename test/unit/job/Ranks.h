// Runs a function as each rank of a job, in processes of their own.
#pragma once

#include "runtime/job/ConnectedJob.h"
#include "support/base/Format.h"
#include "test/unit/support/Testing.h"

#include <csignal>
#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <sys/wait.h>

namespace gptc {

class RanksTest : public FolderTest {
protected:
  using Work = std::function<void(Job &)>;

  RanksTest() { ::unsetenv("MASTER_PORT"); }
  ~RanksTest() override {
    for (const auto &[rank, id] : processes) {
      ::kill(id, SIGKILL);
      ::waitpid(id, nullptr, 0);
    }
  }

  void start(int rank, int size, const Work &work) {
    processes[rank] = ::fork();
    if (processes[rank] != 0)
      return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!std::freopen((folder / strFormat("{}", rank)).c_str(), "w", stderr))
      std::abort();
    const int status = runGuarded([&] {
      ConnectedJob job({Launcher::Kind::Mpich, "", rank, size, rank, size, folder}, timeout);
      job.guard([&] { work(job); });
      return 0;
    });
    std::fflush(stderr);
    ::_exit(status);
  }

  /// Waits for the rank to end.
  int statusOf(int rank) {
    int status = 0;
    ::waitpid(processes.extract(rank).mapped(), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

  /// Returns each rank's exit status, or its signal's negative.
  std::vector<int> run(int size, const Work &work) {
    // Rank 0 comes last, so the others have to call again.
    for (int rank = size - 1; rank >= 0; --rank)
      start(rank, size, work);
    std::vector<int> statuses(size);
    for (int rank = 0; rank < size; ++rank)
      statuses[rank] = statusOf(rank);
    return statuses;
  }

  std::string errorsOf(int rank) const { return readFile(folder / strFormat("{}", rank)); }

  double timeout = 60;

private:
  std::map<int, pid_t> processes;
};

} // namespace gptc
