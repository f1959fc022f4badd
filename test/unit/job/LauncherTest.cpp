// From launchers' variables to a rank and a meeting place. Nothing here opens a connection.
#include "runtime/app/Rank.h"
#include "runtime/job/RendezvousAddress.h"
#include "support/base/Format.h"
#include "support/system/Binding.h"
#include "support/system/Machine.h"
#include "test/unit/support/Testing.h"

#include <sched.h>
#include <sstream>
#include <unistd.h>

namespace gptc {
namespace {

const std::string torchrun = " RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4";
const std::string openMpi = " OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=6"
                            " OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=2";
const std::string batch = " SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=11 SLURM_LOCALID=0"
                          " SLURM_TASKS_PER_NODE=4(x2),3 SLURM_JOB_NODELIST=gpu[1-9]";
const std::string srun = batch + " SLURM_STEP_ID=0 SLURM_PROCID=9 SLURM_LOCALID=1 SLURM_NODEID=2"
                                 " SLURM_STEP_NODELIST=gpu[3-5]";

class LauncherTest : public testing::Test {
protected:
  LauncherTest() {
    // `setenv` may free the array itself, once it is no longer `environ`.
    std::vector<char *> entries;
    for (char **entry = environ; *entry; ++entry)
      entries.push_back(*entry);
    entries.push_back(nullptr);
    original = std::move(entries);
    environ = original.data();
  }
  ~LauncherTest() override { environ = original.data(); }

  /// Replaces the whole environment.
  void set(const std::string &assignments) {
    environ = nothing;
    std::istringstream words(assignments);
    for (std::string name, value; std::getline(words >> std::ws, name, '=') && words >> value;)
      ::setenv(name.c_str(), value.c_str(), 1);
  }

  std::string rank(const std::string &assignments) {
    set(assignments);
    const std::optional<Launcher> found = findLauncher();
    return found ? strFormat("{}/{}, here {}/{}", found->rank, found->size, found->localRank,
                             found->localSize.value_or(0))
                 : "none";
  }

  std::string place(const std::string &assignments) {
    set(assignments);
    const RendezvousAddress found = findRendezvousAddress(*findLauncher());
    return found.hosts.empty() ? "unix"
                               : strFormat("{}:{}{}", join(found.hosts, "|"), found.port,
                                           found.loopback ? " only" : "");
  }

private:
  static inline std::vector<char *> &original = *new std::vector<char *>;
  char *nothing[1] = {};
};

TEST_F(LauncherTest, TheInnermostLauncherWins) {
  EXPECT_EQ(rank(""), "none");
  EXPECT_EQ(rank(srun), "9/11, here 1/3");
  EXPECT_EQ(rank(srun + " SLURM_NODEID=1"), "9/11, here 1/4");
  EXPECT_EQ(rank(srun + openMpi), "2/6, here 0/2");
  EXPECT_EQ(rank(srun + openMpi + torchrun), "5/8, here 1/4");
  EXPECT_EQ(rank(srun + " PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2"),
            "3/4, here 1/2");
  EXPECT_EQ(rank(srun + " PMI_RANK=9 PMI_SIZE=11"), "9/11, here 1/3");
  EXPECT_EQ(rank(srun + " RANK=9 WORLD_SIZE=11"), "9/11, here 1/0");
}

TEST_F(LauncherTest, ScriptsAndShellsUnderSlurmAreNotRanks) {
  EXPECT_EQ(rank(batch), "none");
  EXPECT_EQ(rank(batch + " SLURM_STEP_ID=4294967290"), "none");
  EXPECT_EQ(rank(batch + " SLURM_STEP_ID=0 SLURM_NTASKS=1 SLURM_PTY_PORT=4000"), "none");
}

TEST_F(LauncherTest, RefusesNonsense) {
  EXPECT_REFUSED(rank(torchrun + " RANK=8"), "RANK is '8', expected a whole number from 0 to 7");
  EXPECT_REFUSED(rank(torchrun + " WORLD_SIZE=8x"), "WORLD_SIZE is '8x'");
  EXPECT_REFUSED(place(torchrun + " MASTER_ADDR=a MASTER_PORT=70000"), "MASTER_PORT");
}

TEST_F(LauncherTest, RefusesAnotherSize) {
  set(openMpi);
  requireLauncherSize(6);
  EXPECT_REFUSED(requireLauncherSize(1), "start 1 rank, or give gptc --set target.devices=6");
}

TEST_F(LauncherTest, KeepsOffTorchrunsPort) {
  const std::string master = torchrun + " MASTER_ADDR=a MASTER_PORT=29500 TORCHELASTIC_RUN_ID=x";
  EXPECT_EQ(place(master), "a:29501");
  EXPECT_EQ(place(master + " LOCAL_WORLD_SIZE=8"), "unix");
}

TEST_F(LauncherTest, OneMachineIsNotReachableFromOutside) {
  const std::string alone = openMpi + " OMPI_COMM_WORLD_LOCAL_SIZE=6 MASTER_ADDR=a";
  EXPECT_EQ(place(alone), "unix");
  EXPECT_EQ(place(alone + " MASTER_PORT=5"), "127.0.0.1:5 only");
  EXPECT_EQ(place("RANK=0 WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=5"), "localhost:6 only");
}

TEST_F(LauncherTest, FindsRankZerosMachine) {
  const std::string port = " MASTER_PORT=5";
  EXPECT_EQ(place(srun + port + " MASTER_ADDR=a"), "a:5");
  EXPECT_EQ(place(srun + port), "gpu3:5");
  EXPECT_EQ(place(srun + openMpi + port), "gpu1:5");
  EXPECT_REFUSED(place(openMpi), "set MASTER_ADDR");

  const std::string mpirun = openMpi + port + " OMPI_MCA_orte_hnp_uri=1.0;tcp://a,b:7;tcp6://[c]:8";
  EXPECT_EQ(place(mpirun), "a|b:5");
  EXPECT_REFUSED(place(mpirun + " OMPI_COMM_WORLD_RANK=0 OMPI_MCA_orte_local_daemon_uri=1.1"),
                 "set MASTER_ADDR");
}

TEST_F(LauncherTest, EachStepHasItsOwnPort) {
  EXPECT_EQ(place(srun), place(srun + " SLURM_PROCID=0 SLURM_NODEID=0"));
  EXPECT_NE(place(srun), place(srun + " SLURM_STEP_ID=1"));
}

TEST_F(LauncherTest, CoresThatALauncherHasBoundAreNotDividedAgain) {
  const int all = coresWithoutBinding();
  cpu_set_t original;
  ASSERT_EQ(::sched_getaffinity(0, sizeof original, &original), 0);
  if (all < 2 || all != usableCores())
    GTEST_SKIP() << "needs two cores, and no binding";
  set("");
  EXPECT_EQ(coresPerRank(1), all);
  EXPECT_EQ(coresPerRank(2), all / 2);

  cpu_set_t half = original;
  for (int core = 0; CPU_COUNT(&half) > all / 2; ++core)
    CPU_CLR(core, &half);
  ::sched_setaffinity(0, sizeof half, &half);
  set(srun);
  EXPECT_EQ(coresPerRank(1), all / 2);
  EXPECT_EQ(coresPerRank(2), all / 2);
  ::sched_setaffinity(0, sizeof original, &original);
}

TEST_F(LauncherTest, AJobOfSeveralMachinesNeedsOne) {
  constexpr Fabric fabric{Fabric::Library::Nccl, nullptr};
  Program program{};
  program.mesh = {.data = 16};
  program.fabric = &fabric;
  const Config config = Config::fromJson(R"({"model": {"model_type": "gpt2"},
      "train": {"seq_len": 4, "global_batch": 16}, "target": {"devices": 16}})");
  EXPECT_REFUSED(launchRanks(program, {"train", config, {}, {}}, {}),
                 "spans machines, but no launcher started it");
}

TEST(SlurmHosts, TakesTheFirst) {
  EXPECT_EQ(firstSlurmHost("node-a"), "node-a");
  EXPECT_EQ(firstSlurmHost("node-a,gpu[1-2]"), "node-a");
  EXPECT_EQ(firstSlurmHost("gpu[007-009,012],login"), "gpu007");
  EXPECT_EQ(firstSlurmHost("gpu[3,5-6]"), "gpu3");
  EXPECT_EQ(firstSlurmHost("rack[2-3]-n[08-16].ib,x"), "rack2-n08.ib");
}

} // namespace
} // namespace gptc
