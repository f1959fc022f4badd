// The program that started this process as one rank of a job, as its variables describe it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace gptc {

struct Launcher {
  enum class Kind { Torchrun, OpenMpi, Mpich, Slurm };

  Kind kind;
  const char *sizeVariable; ///< For messages.
  int rank, size;
  int localRank;
  std::optional<int> localSize; ///< Ranks on this machine; not every launcher reports it.
  std::string jobName;          ///< Equal on all ranks and, where possible, unique to the job.

  bool onOneMachine() const { return localSize == size; }
};

/// The value of an environment variable, or nullopt if it is unset or empty.
std::optional<std::string> environmentText(const char *name);
/// Throws `InputError` unless the value is a whole number from `least` to `most`.
std::optional<int> environmentNumber(const char *name, int least, int most);

/// Returns nullopt if this process is not a rank. Throws `InputError` for invalid variables.
std::optional<Launcher> findLauncher();

/// If this process is a launcher's only task, as when `srun` is used just to reach a GPU, unsets
/// the rank variables, so that neither it nor its children count as ranks.
void forgetLoneLauncher();

/// Hides the launcher's rank variables for its lifetime, so that neither this process nor the
/// children that it starts count as ranks.
class HiddenLauncher {
public:
  HiddenLauncher();
  HiddenLauncher(const HiddenLauncher &) = delete;
  HiddenLauncher &operator=(const HiddenLauncher &) = delete;
  ~HiddenLauncher();

private:
  std::vector<std::pair<const char *, std::string>> hidden;
};

/// Throws `InputError` if this process is a rank of a job whose size is not `devices`.
void requireLauncherSize(int devices);

/// Like `runGuarded`, but a rank that is not the first on its machine waits before reporting an
/// `InputError`. The first rank most likely has the same error, and launchers end the other ranks
/// once it has printed that and exited.
int runGuardedAsRank(const std::function<int()> &body);

} // namespace gptc
