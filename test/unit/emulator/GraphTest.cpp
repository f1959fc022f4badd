// What a captured graph keeps, and what spoils a capture.
#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/Vector.h"
#include "test/unit/cuda/DeviceFixture.h"

namespace gptc::cuda {
namespace {

__global__ void descendByValue(float *weight, float rate) { *weight -= rate; }
__global__ void descendByAddress(float *weight, const float *rate) { *weight -= *rate; }

using GraphTest = DeviceFixture;

TEST_F(GraphTest, ALearningRatePassedByValueIsFrozenAtCapture) {
  float rate = 1;
  float *weights = upload(std::vector<float>{0, 0}), *rateOnDevice = allocate(1);
  ASSERT_TRUE(device->beginRecording());
  CudaDevice::from(*device).launch(kernelEntry<descendByValue>(), {1, 1}, weights, rate);
  CudaDevice::from(*device).launch(kernelEntry<descendByAddress>(), {1, 1}, weights + 1,
                                   rateOnDevice);
  const std::unique_ptr<Recording> step = device->endRecording();
  EXPECT_EQ(download(weights, 2), (std::vector<float>{0, 0})) << "capturing runs nothing";

  for (const float next : {10.0F, 100.0F}) {
    rate = next;
    device->upload(rateOnDevice, &rate, sizeof rate);
    step->replay();
  }
  EXPECT_EQ(download(weights, 2), (std::vector<float>{-2, -110}));
}

TEST_F(GraphTest, WaitingAllocatingOrCopyingSpoilsACapture) {
  float *memory = allocate(1);
  const float value = 1;
  const std::function<void()> misdeeds[] = {[&] { CudaDevice::from(*device).finish(); },
                                            [&] { allocate(1); },
                                            [&] { device->upload(memory, &value, sizeof value); }};
  for (const auto &misdeed : misdeeds) {
    device->beginRecording();
    EXPECT_THAT(misdeed, failsWith("during a graph's capture"));
    EXPECT_THAT([&] { device->endRecording(); }, failsWith("CUDA error 901"));
    misdeed();
  }
}

} // namespace
} // namespace gptc::cuda
