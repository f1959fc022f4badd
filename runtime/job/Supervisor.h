// Starts child processes, and ensures that no child or descendant outlives this process.
#pragma once

#include <csignal>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace gptc {

/// The process that uses a `Supervisor` must be single-threaded.
class Supervisor {
public:
  Supervisor();

  struct Child {
    std::string name; ///< For messages.
    std::vector<std::string> command;
    /// Runs in the child, before the command.
    std::function<void()> prepare;
    /// Whether the child starts ranks of its own, and cleans them up on SIGHUP.
    bool isLauncher = false;
  };
  /// Throws `RunError`.
  void start(const Child &child);

  /// Returns the job's exit status once no process is left. A stop signal is forwarded to the ranks
  /// as SIGUSR1. If that kills them, this process dies of the signal that it received.
  int wait();

private:
  /// Reaps the processes that have exited. Returns false once no process is left to wait for.
  bool reap();
  void noteEnd(const Child &child, int status);
  void askRanksToStop() const;
  /// Sends each child the signal for its kind. A signal of 0 sends nothing.
  void signalChildren(int launcherSignal, int rankSignal) const;

  sigset_t awaited, original;
  std::map<pid_t, Child> children;
  int exitStatus = 0;
  int request = 0;      ///< The signal that asked the job to stop.
  int interruption = 0; ///< The signal that this process raises on itself at the end, or 0.
};

} // namespace gptc
