// Launchers nest, as when srun starts one torchrun per machine, so the innermost is checked first.
#include "support/system/Launcher.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <sstream>
#include <thread>

namespace gptc {
namespace {

using enum Launcher::Kind;

constexpr int maxRanks = 1 << 24;

struct Variables {
  Launcher::Kind kind;
  const char *rank, *size, *localRank, *localSize;
  std::array<const char *, 2> jobName;
};

// clang-format off
constexpr Variables launchers[] = {
  {Torchrun, "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE",
   {"TORCHELASTIC_RUN_ID", "MASTER_PORT"}},
  {OpenMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
   "OMPI_COMM_WORLD_LOCAL_SIZE", {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}},
  {Mpich, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS",
   {"SLURM_JOB_ID", "MASTER_PORT"}},
  {Slurm, "SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE",
   {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
};
// clang-format on

/// Whether srun started this process. Batch scripts and interactive shells also have Slurm's rank
/// variables.
bool isSlurmTask() {
  // Steps that Slurm makes for itself have numbers just below 2^32.
  const std::optional<std::string> step = environmentText("SLURM_STEP_ID");
  return step && std::strtoull(step->c_str(), nullptr, 10) <= INT32_MAX &&
         !(environmentText("SLURM_PTY_PORT") && environmentText("SLURM_NTASKS") == "1");
}

bool isSet(const Variables &variables) {
  if (!environmentText(variables.rank) || !environmentText(variables.size))
    return false;
  // srun can supply PMI's variables too, but not the local ones.
  if (variables.kind == Mpich && isSlurmTask())
    return environmentText(variables.localRank).has_value();
  return variables.kind != Slurm || isSlurmTask();
}

/// This machine's entry in a list such as "4(x2),3".
std::optional<int> slurmLocalSize(const char *variable) {
  std::istringstream list(
      environmentText(variable).value_or(environmentText("SLURM_TASKS_PER_NODE").value_or("")));
  int node = environmentNumber("SLURM_NODEID", 0, maxRanks).value_or(0);
  for (std::string entry; std::getline(list, entry, ',');) {
    int tasks = 1, nodes = 1;
    const char *end = entry.data() + entry.size();
    std::from_chars(entry.data(), end, tasks);
    if (const size_t times = entry.find('x'); times != std::string::npos)
      std::from_chars(entry.data() + times + 1, end, nodes);
    node -= nodes;
    if (node < 0)
      return std::max(1, tasks);
  }
  return std::nullopt;
}

} // namespace

std::optional<std::string> environmentText(const char *name) {
  const char *value = std::getenv(name);
  return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

std::optional<int> environmentNumber(const char *name, int least, int most) {
  const std::optional<std::string> text = environmentText(name);
  if (!text)
    return std::nullopt;
  int number = least - 1;
  const char *end = text->data() + text->size();
  if (std::from_chars(text->data(), end, number).ptr != end || number < least || number > most)
    throw InputError(
        strFormat("the environment variable {} is '{}', expected a whole number from {} to {}",
                  name, *text, least, most));
  return number;
}

std::optional<Launcher> findLauncher() {
  const Variables *found = std::ranges::find_if(launchers, isSet);
  if (found == std::end(launchers))
    return std::nullopt;
  const int size = *environmentNumber(found->size, 1, maxRanks);
  const int rank = *environmentNumber(found->rank, 0, size - 1);
  const std::optional<int> localSize = found->kind == Slurm
                                           ? slurmLocalSize(found->localSize)
                                           : environmentNumber(found->localSize, 1, size);
  // A script may copy only the rank and the size from an outer launcher.
  std::optional<int> local = environmentNumber(found->localRank, 0, size - 1);
  for (const Variables &outer : launchers)
    if (!local && isSet(outer) && environmentText(outer.rank) == environmentText(found->rank))
      local = environmentNumber(outer.localRank, 0, size - 1);
  const int localRank = local.value_or(rank % localSize.value_or(size));
  std::string jobName = std::to_string(size);
  for (const char *name : found->jobName)
    jobName += " " + environmentText(name).value_or("");
  return Launcher{found->kind, found->size, rank, size, localRank, localSize, jobName};
}

void forgetLoneLauncher() {
  if (const std::optional<Launcher> launcher = findLauncher(); launcher && launcher->size == 1)
    for (const Variables &variables : launchers)
      ::unsetenv(variables.rank);
}

HiddenLauncher::HiddenLauncher() {
  for (const Variables &variables : launchers) {
    if (const std::optional<std::string> rank = environmentText(variables.rank))
      hidden.emplace_back(variables.rank, *rank);
    ::unsetenv(variables.rank);
  }
}

HiddenLauncher::~HiddenLauncher() {
  for (const auto &[name, value] : hidden)
    ::setenv(name, value.c_str(), 1);
}

void requireLauncherSize(int devices) {
  const std::optional<Launcher> launcher = findLauncher();
  if (launcher && launcher->size != devices)
    throw InputError(strFormat("the launcher started {} ({}), but 'target.devices' is {}; start "
                               "{}, or give gptc --set target.devices={}",
                               formatCount(launcher->size, "rank"), launcher->sizeVariable, devices,
                               formatCount(devices, "rank"), launcher->size));
}

int runGuardedAsRank(const std::function<int()> &body) {
  return runGuarded([&] {
    try {
      return body();
    } catch (const InputError &) {
      if (const std::optional<Launcher> launcher = findLauncher();
          launcher && launcher->localRank > 0) {
        // Exit with status 2 on SIGTERM. srun reports the highest status among its tasks, and death
        // by a signal would hide the error's status.
        std::signal(SIGTERM, [](int) { std::_Exit(2); });
        std::this_thread::sleep_for(std::chrono::seconds(3));
      }
      throw;
    }
  });
}

} // namespace gptc
