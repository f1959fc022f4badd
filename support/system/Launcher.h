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
  std::optional<int> localSize; ///< Not every launcher tells.
  std::string jobName;          ///< The same on all ranks, and where possible in no other job.

  bool onOneMachine() const { return localSize == size; }
};

/// Nothing if the variable is unset or empty.
std::optional<std::string> environmentText(const char *name);
/// Throws `InputError` unless the value is a whole number from `least` to `most`.
std::optional<int> environmentNumber(const char *name, int least, int most);

/// Nothing if this process is not a rank. Throws `InputError` if the variables make no sense.
std::optional<Launcher> findLauncher();

/// If this process is a launcher's only task, as `srun` makes it to reach a GPU, it and its
/// children are no ranks from now on.
void forgetLoneLauncher();

/// While one lives, this process and the children that it starts are no ranks.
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

/// `runGuarded`, but a machine's later ranks hold an `InputError` back for a moment. The first rank
/// most likely has the same one, and launchers end the others once it has printed that and exited.
int runGuardedAsRank(const std::function<int()> &body);

} // namespace gptc
