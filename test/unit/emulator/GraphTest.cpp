// What a captured graph keeps, and what spoils a capture.
#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/Vector.h"
#include "test/unit/cuda/DeviceFixture.h"

#include <set>
#include <thread>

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
  float value = 1;
  const std::function<void()> misdeeds[] = {
      [&] { CudaDevice::from(*device).finish(); }, [&] { allocate(1); },
      [&] { device->download(&value, memory, sizeof value); }};
  for (const auto &misdeed : misdeeds) {
    device->beginRecording();
    EXPECT_THAT(misdeed, failsWith("during a graph's capture"));
    EXPECT_THAT([&] { device->endRecording(); }, failsWith("CUDA error 901"));
    misdeed();
  }
}

TEST_F(GraphTest, AnUploadIsNotRecorded) {
  float *memory = allocate(1);
  const float value = 1;
  device->beginRecording();
  EXPECT_THAT([&] { device->upload(memory, &value, sizeof value); },
              failsWith("during a graph's capture"));
  device->endRecording();
}

class ForkTest : public DeviceFixture {
protected:
  using Event = Owned<cudaEvent_t, cudaEventDestroy>;

  cudaStream_t origin() { return CudaDevice::from(*device).stream(); }

  static Event mark(cudaStream_t stream) {
    auto event = createOwned<Event>("create", cudaEventCreateWithFlags, cudaEventDisableTiming);
    check(cudaEventRecord(event.get(), stream), "record");
    return event;
  }
  static void hold(cudaStream_t stream, const Event &until) {
    check(cudaStreamWaitEvent(stream, until.get(), 0), "wait");
  }
  static void copy(float *to, const float *from, cudaStream_t stream, size_t count = 1) {
    check(cudaMemcpyAsync(to, from, count * sizeof *to, cudaMemcpyDeviceToDevice, stream), "copy");
  }

  Owned<cudaStream_t, cudaStreamDestroy> side =
      createOwned<decltype(side)>("create", cudaStreamCreateWithFlags, cudaStreamNonBlocking);
};

TEST_F(ForkTest, BranchesRunInAnyOrderThatTheirEventsAllow) {
  // A 1 travels along four places, and the middle copy is on the side branch.
  const auto arrivals = [&](bool forkEarly, bool joinLate) {
    float *x = allocate(4);
    device->beginRecording();
    const Event early = mark(origin());
    copy(x + 1, x, origin());
    const Event produced = mark(origin());
    hold(side.get(), forkEarly ? early : produced);
    copy(x + 2, x + 1, side.get());
    if (!joinLate)
      hold(origin(), mark(side.get()));
    copy(x + 3, x + 2, origin());
    hold(origin(), mark(side.get()));
    const std::unique_ptr<Recording> graph = device->endRecording();

    std::set<float> results;
    for (int run = 0; run < 24; ++run) {
      const float start[] = {1, 0, 0, 0};
      device->upload(x, start, sizeof start);
      graph->replay();
      results.insert(download(x, 4)[3]);
    }
    return results;
  };
  EXPECT_EQ(arrivals(false, false), std::set{1.0F});
  EXPECT_EQ(arrivals(true, false), (std::set{0.0F, 1.0F}));
  EXPECT_EQ(arrivals(false, true), (std::set{0.0F, 1.0F}));
}

TEST_F(ForkTest, WorkAfterTheLastJoinIsUnjoined) {
  float *x = allocate(2);
  device->beginRecording();
  hold(side.get(), mark(origin()));
  hold(origin(), mark(side.get()));
  copy(x + 1, x, side.get());
  EXPECT_THAT([&] { device->endRecording(); }, failsWith("not been joined", "CUDA error 904"));
}

TEST_F(ForkTest, WaitingForUncapturedWork) {
  const Event before = mark(side.get());
  device->beginRecording();
  EXPECT_THAT([&] { hold(origin(), before); }, failsWith("CUDA error 905"));
  EXPECT_THAT([&] { mark(origin()); }, failsWith("CUDA error 901"));
  EXPECT_THAT([&] { device->endRecording(); }, failsWith("not recorded in its capture"));
}

TEST_F(ForkTest, ACapturedEventIsOfNoUseOutsideItsGraph) {
  device->beginRecording();
  const Event captured = mark(origin());
  EXPECT_EQ(cudaEventQuery(captured.get()), cudaErrorCapturedEvent);
  EXPECT_THAT([&] { device->endRecording(); }, failsWith("CUDA error 901"));
  EXPECT_THAT([&] { hold(side.get(), captured); }, failsWith("CUDA error 907"));
  device->beginRecording();
  EXPECT_THAT([&] { hold(origin(), captured); }, failsWith("CUDA error 905"));
  EXPECT_THAT([&] { device->endRecording(); }, failsWith("CUDA error 901"));
}

TEST_F(ForkTest, EndingOnAnotherStreamOrThread) {
  device->beginRecording();
  hold(side.get(), mark(origin()));
  hold(origin(), mark(side.get()));
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(side.get(), &graph), cudaErrorStreamCaptureUnmatched);
  std::thread([&] {
    EXPECT_EQ(cudaStreamEndCapture(origin(), &graph), cudaErrorStreamCaptureWrongThread);
  }).join();
}

TEST_F(ForkTest, ACopyOntoItsOwnSource) {
  float *x = allocate(3);
  EXPECT_THAT([&] { copy(x + 1, x, origin(), 2); }, failsWith("overlaps"));
}

} // namespace
} // namespace gptc::cuda
