// What a process is started with: its arguments, its launcher's variables and its control groups.
#include "runtime/job/RendezvousAddress.h"
#include "support/base/Format.h"
#include "support/config/ConfigLayers.h"
#include "support/run/Requests.h"
#include "support/system/Cgroup.h"
#include "test/fuzz/Fuzz.h"

#include <cstdlib>
#include <sstream>

namespace gptc {

namespace fs = std::filesystem;

namespace {

std::vector<std::string> linesOf(std::string_view bytes) {
  std::istringstream text{std::string(bytes.substr(0, bytes.find('\0')))};
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);)
    lines.push_back(line);
  return lines;
}

std::vector<std::string> argumentSeeds(const fs::path &) {
  return {
      "--out=~/run\n--checkpoint\n1e2\n--force\n--set\noptimizer.betas=[0.9, 0.5]\n--set\n"
      "data={\"split\": \"9,1\"}\n--set=memory.budget=1.5 GiB\n--set\ntarget.device=t4\n--\n-x"};
}

void readArguments(std::string_view bytes, const fs::path &) {
  const Arguments arguments(TrainRequest::syntax(), linesOf(bytes));
  require(TrainRequest::from(arguments).checkpoint.value_or(0) >= 0, "a step is not negative");
  for (const std::string &assignment : arguments.values("--set"))
    for (const auto &[name, value] : assignmentLayer(assignment).settings)
      if (const Key *key = findKey(name))
        checkValue(*key, name, value, {"--set", {}});
}

std::vector<std::string> launchSeeds(const fs::path &) {
  const char *slurm =
      "SLURM_JOB_ID=9\nSLURM_NTASKS=11\nSLURM_TASKS_PER_NODE=4(x2),3\nSLURM_STEP_ID=0\n"
      "SLURM_PROCID=9\nSLURM_LOCALID=1\nSLURM_NODEID=2\nSLURM_STEP_NODELIST=gpu[03-5,9],b\n";
  const char *mpirun =
      "OMPI_COMM_WORLD_RANK=2\nOMPI_COMM_WORLD_SIZE=6\nOMPI_COMM_WORLD_LOCAL_RANK=0\n"
      "OMPI_COMM_WORLD_LOCAL_SIZE=2\nMASTER_PORT=5\nOMPI_MCA_orte_hnp_uri=1.0;tcp://a,b:7\n";
  return {slurm, mpirun,
          "RANK=5\nWORLD_SIZE=8\nLOCAL_RANK=1\nLOCAL_WORLD_SIZE=4\nMASTER_ADDR=a\nMASTER_PORT=1\n",
          "0::/\n4:memory,cpu:/a/b\n", "150000 100000\ninactive_file 12\n"};
}

/// It resolves no name, and opens no socket.
void readLaunch(std::string_view bytes, const fs::path &folder) {
  if (bytes.find("..") == std::string_view::npos) {
    writeInput(folder / "unified", "0::/\n");
    for (const char *name : {"groups", "cpu.max", "memory.max", "memory.current", "memory.stat"})
      writeInput(folder / name, bytes);
    for (const char *membership : {"unified", "groups"})
      require(readCgroupLimits(folder / membership, folder).cores > 0, "a process has a core");
  }

  std::vector<std::string> names;
  const auto unset = [](const std::vector<std::string> *set) {
    for (const std::string &name : *set)
      ::unsetenv(name.c_str());
  };
  const std::unique_ptr<const std::vector<std::string>, decltype(unset)> restore(&names);
  for (const std::string &line : linesOf(bytes))
    if (const std::string name = line.substr(0, line.find('='));
        name != line && !std::getenv(name.c_str()) &&
        ::setenv(name.c_str(), &line[name.size() + 1], 0) == 0)
      names.push_back(name);
  if (const std::optional<Launcher> launcher = findLauncher()) {
    require(launcher->rank >= 0 && launcher->rank < launcher->size, "a rank is one of its job's");
    require(findRendezvousAddress(*launcher).port <= UINT16_MAX, "a port has 16 bits");
  }
}

const bool launchRegistered =
    registerFuzzTarget({"arguments", argumentSeeds, readArguments, false}) &&
    registerFuzzTarget({"launch", launchSeeds, readLaunch, false});

} // namespace
} // namespace gptc
