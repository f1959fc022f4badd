// Planted faults in the use of asynchronous copies and matrix loads.
#include "runtime/cuda/TensorCores.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/Vector.h"
#include "test/unit/cuda/DeviceFixture.h"

namespace gptc::cuda {
namespace {

enum class Missing { Nothing, Wait, Barrier, EveryWait };

/// Each thread copies four floats, and then reads those of a thread in the other warp.
template <Missing What>
__global__ void swapWarps(const float *in, float *out) {
  auto *shared = sharedMemory<float>();
  startCopy(shared + 4 * threadIdx.x, in + 4 * threadIdx.x, threadIdx.x != 0);
  if (What == Missing::Nothing || What == Missing::Barrier)
    awaitCopies();
  if (What != Missing::Barrier)
    syncBlock();
  storeVector(out + 4 * threadIdx.x, loadVector<4>(shared + 4 * (threadIdx.x ^ 32)));
  if (What == Missing::Wait)
    awaitCopies();
}

/// Copies twice, in groups with an empty one after them, and reads both copies after a wait.
template <int Newest>
__global__ void awaitsGroups(const float *in, float *out) {
  float *own = sharedMemory<float>() + 8 * threadIdx.x;
  for (int group = 0; group < 3; ++group) {
    if (group < 2)
      startCopy(own + 4 * group, in, true);
    commitCopies();
  }
  awaitCopiesExcept<Newest>();
  storeVector(out + 4 * threadIdx.x, Vector<float, 4>{own[0], own[3], own[4], own[7]});
  awaitCopies();
}

template <int RowFloats>
__global__ void loadsMatrices(const float *, float *) {
  loadFragment<false>(sharedMemory<float>() + threadIdx.x % 8 * RowFloats);
}

class TensorCoresTest : public DeviceFixture {
protected:
  template <auto Function>
  std::vector<float> launch(int offset = 0) {
    float *out = allocate(256);
    CudaDevice::from(*device).launch(kernelEntry<Function>(), {1, 64, 2048},
                                     upload(std::vector<float>(256, 1), offset), out);
    return download(out, 256);
  }
};

TEST_F(TensorCoresTest, ACopyNeedsAWaitAndThenABarrier) {
  std::vector<float> expected(256, 1);
  std::fill_n(expected.begin() + 128, 4, 0); // Thread 0's source is absent.
  EXPECT_EQ(launch<swapWarps<Missing::Nothing>>(), expected);
  EXPECT_THAT(launch<swapWarps<Missing::Wait>>(), testing::Contains(testing::IsNan()));
  EXPECT_THAT(launch<swapWarps<Missing::Barrier>>(), testing::Contains(testing::IsNan()));
  EXPECT_THAT([&] { launch<swapWarps<Missing::EveryWait>>(); }, failsWith("copies in flight"));
}

TEST_F(TensorCoresTest, AWaitLeavesTheNewestGroupsInFlight) {
  EXPECT_THAT(launch<awaitsGroups<1>>(), testing::Each(1));
  const std::vector<float> early = launch<awaitsGroups<2>>();
  EXPECT_EQ(early[0], 1);
  EXPECT_TRUE(std::isnan(early[2]));
}

TEST_F(TensorCoresTest, MisalignedCopy) {
  EXPECT_THAT([&] { launch<swapWarps<Missing::Nothing>>(2); }, failsWith("not aligned to 16"));
}

TEST_F(TensorCoresTest, CopyOnAnOlderGpu) {
  emulate(75);
  EXPECT_THAT([&] { launch<swapWarps<Missing::Nothing>>(); }, failsWith("which sm_75 lacks"));
}

TEST_F(TensorCoresTest, BankConflict) {
  launch<loadsMatrices<36>>();
  EXPECT_THAT([&] { launch<loadsMatrices<32>>(); }, failsWith("bank conflict"));
}

} // namespace
} // namespace gptc::cuda
