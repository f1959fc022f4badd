// The device's description, memory and copies.
#include "runtime/cuda/CudaDevice.h"
#include "runtime/train/Executor.h"
#include "support/base/Error.h"
#include "test/unit/cuda/DeviceFixture.h"

#include <numeric>

namespace gptc::cuda {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

using DeviceTest = DeviceFixture;

TEST_F(DeviceTest, SaysThatItIsEmulatedAndClaimsNoSpeed) {
  restart(41);
  EXPECT_THAT(device->describe(), HasSubstr("emulated on the CPU with seed 41"));
  EXPECT_EQ(device->limits().fp32, 0);
}

TEST_F(DeviceTest, RefusesASeedThatIsNotANumber) {
  setenv("GPTC_EMULATOR_SEED", "1x", 1);
  EXPECT_THAT([] { openGpu(); }, ThrowsMessage<RunError>(HasSubstr("GPTC_EMULATOR_SEED")));
}

TEST_F(DeviceTest, CountsItsMemoryAndRefusesTooMuch) {
  const int64_t used = device->usedBytes(), free = device->freeBytes();
  device->allocate(1 << 20);
  EXPECT_GE(device->usedBytes(), used + (1 << 20));
  EXPECT_THAT([&] { device->allocate(free); }, ThrowsMessage<RunError>(HasSubstr("out of memory")));
}

TEST_F(DeviceTest, UploadsMoreThanTheRingHolds) {
  std::vector<int32_t> values(UploadRing::segments * UploadRing::segmentBytes / 2 + 3);
  std::iota(values.begin(), values.end(), 0);
  upload(std::vector<char>(5));
  EXPECT_TRUE(download(upload(values), values.size()) == values);
}

TEST_F(DeviceTest, ManySmallUploadsGoRoundTheRing) {
  constexpr int count = 40000;
  auto *target = allocate<int32_t>(count);
  std::vector<int32_t> expected;
  for (int32_t value = 0; value < count; ++value) {
    device->upload(target + value, &value, sizeof value);
    expected.push_back(value);
  }
  EXPECT_TRUE(download(target, count) == expected);
}

TEST_F(DeviceTest, AnUploadDoesNotWaitForTheDevice) {
  float *target = upload(std::vector<float>{1});
  float seen = 0;
  check(cudaMemcpyAsync(&seen, target, sizeof seen, cudaMemcpyDeviceToHost,
                        CudaDevice::from(*device).stream()),
        "copy");
  const float next = 2;
  device->upload(target, &next, sizeof next);
  EXPECT_EQ(seen, 0);
  EXPECT_EQ(download(target, 1)[0], 2);
  EXPECT_EQ(seen, 1);
}

TEST_F(DeviceTest, AnArenaMustLeaveAMargin) {
  const std::string manifest = Manifest().toJson();
  Program program{"", manifest.c_str(), [](int) { return openGpu(); }, 0, {}, {}, {}, {}, {}};
  program.arenaBytes = device->freeBytes() - (100 << 20);
  EXPECT_THAT([&] { Executor(program, false); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("a margin of 256.0 MiB")));
}

} // namespace
} // namespace gptc::cuda
