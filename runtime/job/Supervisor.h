// Starts processes, and sees that none of them, or of theirs, outlives this one.
#pragma once

#include <csignal>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace gptc {

/// The process must have one thread.
class Supervisor {
public:
  Supervisor();

  struct Child {
    std::string name; ///< For messages.
    std::vector<std::string> command;
    /// Runs in the child, before the command.
    std::function<void()> prepare;
    /// It starts ranks of its own, and tidies up after them on SIGHUP.
    bool isLauncher = false;
  };
  /// Throws `RunError`.
  void start(const Child &child);

  /// Returns the job's exit status once no process is left. A signal that asks the job to stop
  /// reaches the ranks as SIGUSR1. If they die of it, so does this process, of its own.
  int wait();

private:
  /// False once there is nothing left to wait for.
  bool reap();
  void noteEnd(const Child &child, int status);
  void askRanksToStop() const;
  /// 0 is no signal.
  void signalChildren(int launcherSignal, int rankSignal) const;

  sigset_t awaited, original;
  std::map<pid_t, Child> children;
  int exitStatus = 0;
  int request = 0;      ///< The signal that asked the job to stop.
  int interruption = 0; ///< The one that this process is to die of.
};

} // namespace gptc
