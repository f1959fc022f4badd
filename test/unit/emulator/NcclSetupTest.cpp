// Which GPU each rank takes, and the settings that NCCL is given.
#include "runtime/cuda/NcclSettings.h"
#include "runtime/cuda/Placement.h"
#include "test/unit/emulator/RanksFixture.h"

#include <sys/mman.h>

namespace gptc::cuda {
namespace {

class NcclSetupTest : public RanksFixture {
protected:
  /// Opens this rank's GPU on a machine that has `count`.
  void openAmong(int count) {
    device.reset();
    setenv("GPTC_EMULATOR_DEVICES", std::to_string(count).c_str(), 1);
    device = openGpu(rank);
  }

  std::string warningsOfPlacement() {
    testing::internal::CaptureStderr();
    checkPlacement(*device, *job);
    return testing::internal::GetCapturedStderr();
  }
};

TEST_F(NcclSetupTest, EachRankTakesItsOwnGpu) {
  inRanks(2, [&] {
    openAmong(2);
    int ordinal = -1;
    check(cudaGetDevice(&ordinal), "identify");
    EXPECT_EQ(ordinal, rank);
    EXPECT_EQ(warningsOfPlacement(), "");
  });
}

TEST_F(NcclSetupTest, ALauncherShowsEachRankOneGpu) {
  inRanks(3, [&] {
    device = openGpu(rank);
    EXPECT_EQ(warningsOfPlacement().find("--gpus-per-node") != std::string::npos, rank == 0);
  });
}

TEST_F(NcclSetupTest, TooFewGpus) {
  inRanks(3, [&] {
    if (rank == 2)
      EXPECT_THAT([&] { openAmong(2); }, failsWith("at least 3 ranks, but 2 visible GPUs"));
    openAmong(1);
    EXPECT_THAT([&] { fabric.connect(*device, *job, {3, 1}); },
                failsWith("ranks 0 and 1 would share one", "target.devices"));
  });
}

TEST_F(NcclSetupTest, OneWarningOfIdleGpus) {
  inRanks(2, [&] {
    openAmong(5);
    EXPECT_EQ(warningsOfPlacement().starts_with("warning: 3 of this machine's 5 GPUs are idle"),
              rank == 0);
    EXPECT_EQ(warningsOfPlacement(), "");
  });
}

TEST_F(NcclSetupTest, GraphsDoNotRegisterTheirBuffers) {
  unsetenv("NCCL_GRAPH_REGISTER");
  onMesh({2, 1}, [&] {
    ASSERT_STREQ(std::getenv("NCCL_GRAPH_REGISTER"), "0");
    unsetenv("NCCL_GRAPH_REGISTER");
    float *values = upload(std::vector<float>(4));
    device->beginRecording();
    EXPECT_THAT([&] { start(Collective::AllReduce, Axes::Data, values, values, 4); },
                failsWith("can hang"));
    EXPECT_THROW(device->endRecording(), RunError);
  });
}

TEST_F(NcclSetupTest, TwoStreamsNeedANewNcclAndDriver) {
  for (const auto &[nccl, driver, shared] :
       {std::tuple{22605, 13000, true}, {22703, 12080, true}, {22703, 12090, false}}) {
    inRanks(4, [&] {
      emulator::gpu.ncclVersion = nccl;
      emulator::gpu.driverVersion = driver;
      connectAll({2, 2});
      EXPECT_EQ(communicator->describe().find("one stream") != std::string::npos, shared);
    });
  }
}

TEST_F(NcclSetupTest, DefaultsGiveWayToTheUsersSettings) {
  inRanks(1, [] {
    const int file = memfd_create("nccl.conf", 0);
    setenv("NCCL_CONF_FILE", ("/proc/self/fd/" + std::to_string(file)).c_str(), 1);
    setenv("NCCL_RUNTIME_CONNECT", "1", 1);
    unsetenv("NCCL_NVLS_ENABLE");
    dprintf(file, "#NCCL_NVLS_ENABLE=1\n");
    setNcclDefaults();
    EXPECT_STREQ(std::getenv("NCCL_RUNTIME_CONNECT"), "1");
    EXPECT_STREQ(std::getenv("NCCL_NVLS_ENABLE"), "0");

    unsetenv("NCCL_NVLS_ENABLE");
    dprintf(file, "NCCL_NVLS_ENABLE=1\n");
    setNcclDefaults();
    EXPECT_EQ(std::getenv("NCCL_NVLS_ENABLE"), nullptr);
  });
}

} // namespace
} // namespace gptc::cuda
