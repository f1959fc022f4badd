// Planted faults, each of which a GPU might let pass and the emulator must not.
#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/MatmulKernels.h"
#include "runtime/cuda/Reduce.h"
#include "support/base/Error.h"
#include "test/unit/cuda/DeviceFixture.h"

#include <set>

namespace gptc::cuda {
namespace {

template <bool Barrier>
__global__ void reverse(float *out) {
  auto *shared = sharedMemory<float>();
  shared[threadIdx.x] = static_cast<float>(threadIdx.x);
  if (Barrier)
    syncBlock();
  out[threadIdx.x] = shared[63 - threadIdx.x];
}

__global__ void lastBlockWins(float *out) { *out = static_cast<float>(blockIdx.x); }

__global__ void oneThreadLeaves(float *) {
  if (threadIdx.x != 3)
    syncBlock();
}

__global__ void twoBarriers(float *) {
  if (threadIdx.x < 32)
    return syncBlock();
  syncBlock();
}

__global__ void halfTheWarpShuffles(float *) {
  if (threadIdx.x % warpThreads < 16)
    shuffleXor(wholeWarp, 1, 1);
}

__global__ void outsideOwnMask(float *) { syncWarp(0xFFFF); }
__global__ void readsOutsideMask(float *) { shuffleXor(ThreadGroup<8>::mask(), 1, 8); }
__global__ void storesFour(float *out) { storeVector(out, Vector<float, 4>{}); }
__global__ void confusesSpaces(float *out) { storeShared(out, 1.0F); }
__global__ void overrunsShared(float *) { loadScalar(sharedMemory<float>() + 64); }

class EmulatorTest : public DeviceFixture {
protected:
  CudaDevice &gpu() { return CudaDevice::from(*device); }

  /// Runs blocks of 64 threads with as many shared floats, and returns the 64 floats at `out`.
  template <auto Function>
  std::vector<float> launch(int blocks = 1, float *argument = nullptr) {
    float *out = allocate(64);
    gpu().launch(kernelEntry<Function>(), {blocks, 64, 64 * sizeof(float)},
                 argument ? argument : out);
    return download(out, 64);
  }

  void launchRaw(dim3 blocks, dim3 threads, size_t sharedBytes) {
    float *out = allocate(4);
    void *arguments[] = {static_cast<void *>(&out)};
    check(cudaLaunchKernel(kernelEntry<storesFour>().address, blocks, threads, arguments,
                           sharedBytes, gpu().stream()),
          "launch");
  }

  void multiply(const MatmulShape &shape, const float *a, float *c) {
    run(*makeMatmul(*device, shape), shape.m, {a, allocate(64)}, {c}, cudaWorkspaceBytes(shape));
  }
};

TEST_F(EmulatorTest, FreshMemoryIsPoisoned) {
  EXPECT_THAT(download(allocate(1000), 1000), testing::Each(testing::IsNan()));
}

TEST_F(EmulatorTest, AMissingBarrierReadsPoison) {
  EXPECT_THAT(launch<reverse<true>>(), testing::Each(testing::Ge(0)));
  EXPECT_THAT(launch<reverse<false>>(), testing::Contains(testing::IsNan()));
}

TEST_F(EmulatorTest, TheSeedDecidesTheOrderOfBlocks) {
  std::set<float> winners;
  for (int seed = 0; seed < 8; ++seed) {
    restart(seed);
    const float winner = launch<lastBlockWins>(12)[0];
    restart(seed);
    EXPECT_EQ(launch<lastBlockWins>(12)[0], winner);
    winners.insert(winner);
  }
  EXPECT_GT(winners.size(), 2U);
}

TEST_F(EmulatorTest, OnlyAnEventOrdersTwoStreams) {
  const auto readOnAnotherStream = [&](int seed, bool wait) {
    restart(seed);
    const auto other = createOwned<Owned<cudaStream_t, cudaStreamDestroy>>(
        "create", cudaStreamCreateWithFlags, cudaStreamNonBlocking);
    const auto event = createOwned<Owned<cudaEvent_t, cudaEventDestroy>>(
        "create", cudaEventCreateWithFlags, cudaEventDisableTiming);
    const float *written = upload(std::vector<float>{1});
    check(cudaEventRecord(event.get(), gpu().stream()), "record");
    if (wait)
      check(cudaStreamWaitEvent(other.get(), event.get(), 0), "wait");
    float seen = 0;
    check(cudaMemcpyAsync(&seen, written, sizeof seen, cudaMemcpyDeviceToHost, other.get()),
          "copy");
    check(cudaStreamSynchronize(other.get()), "finish");
    return seen == 1;
  };
  std::set<bool> withEvent, without;
  for (int seed = 0; seed < 12; ++seed) {
    withEvent.insert(readOnAnotherStream(seed, true));
    without.insert(readOnAnotherStream(seed, false));
  }
  EXPECT_EQ(withEvent, std::set{true});
  EXPECT_EQ(without, (std::set{false, true}));
}

TEST_F(EmulatorTest, DeadlockAtABarrierStopsTheDevice) {
  EXPECT_THAT([&] { launch<oneThreadLeaves>(); },
              failsWith("oneThreadLeaves", "deadlock", "1 have exited", "63 wait at the barrier"));
  EXPECT_THAT([&] { allocate(1); }, failsWith("deadlock"));
}

TEST_F(EmulatorTest, DifferentBarriers) {
  EXPECT_THAT([&] { launch<twoBarriers>(); }, failsWith("while others wait"));
}

TEST_F(EmulatorTest, DeadlockAtAShuffle) {
  EXPECT_THAT([&] { launch<halfTheWarpShuffles>(); }, failsWith("deadlock", "mask 0xffffffff"));
}

TEST_F(EmulatorTest, BadMasks) {
  EXPECT_THAT([&] { launch<outsideOwnMask>(); }, failsWith("not in its own mask 0xffff"));
  restart(0);
  EXPECT_THAT([&] { launch<readsOutsideMask>(); }, failsWith("reads lane"));
}

TEST_F(EmulatorTest, MisalignedAccess) {
  EXPECT_THAT([&] { launch<storesFour>(1, allocate(8) + 2); }, failsWith("not aligned to 16"));
}

TEST_F(EmulatorTest, AccessOutsideDeviceAndSharedMemory) {
  alignas(16) float onHost[4];
  EXPECT_THAT([&] { launch<storesFour>(1, onHost); }, failsWith("outside device memory"));
  restart(0);
  EXPECT_THAT([&] { launch<overrunsShared>(); }, failsWith("outside device and shared"));
  restart(0);
  EXPECT_THAT([&] { launch<confusesSpaces>(); }, failsWith("outside shared memory"));
}

TEST_F(EmulatorTest, TooMuchSharedMemory) {
  emulate(75);
  const void *kernel = kernelEntry<storesFour>().address;
  EXPECT_THAT([&] { launchRaw(1, 1, 49153); }, failsWith("was granted 49152"));
  for (const auto [sm, limit] : {std::pair(75, 65536), {89, 101376}, {90, 232448}}) {
    emulate(sm);
    EXPECT_THAT([&] { gpu().load(kernel, limit + 1); },
                failsWith("a block has " + std::to_string(limit)));
    gpu().load(kernel, limit);
    launchRaw(1, 1, limit);
  }
}

TEST_F(EmulatorTest, LaunchLimits) {
  EXPECT_THAT([&] { launchRaw({1, 65536}, 1, 0); }, failsWith("grid of 1 x 65536 x 1"));
  EXPECT_THAT([&] { launchRaw(0, 1, 0); }, failsWith("grid of 0"));
  EXPECT_THAT([&] { launchRaw(1, {64, 32}, 0); }, failsWith("2048 threads"));
  EXPECT_THAT(
      [&] { gpu().launch(kernelEntry<storesFour>(), {(int64_t{1} << 32) + 1, 1}, nullptr); },
      failsWith("4294967297 blocks"));
}

TEST_F(EmulatorTest, PinnedMemoryReusedEarly) {
  const auto pinned =
      createOwned<Owned<void *, cudaFreeHost>>("pin", cudaHostAlloc, 4, cudaHostAllocDefault);
  float &staged = *static_cast<float *>(pinned.get()), *target = allocate(1);
  staged = 1;
  check(cudaMemcpyAsync(target, &staged, 4, cudaMemcpyHostToDevice, gpu().stream()), "copy");
  staged = 2;
  EXPECT_THAT([&] { download(target, 1); }, failsWith("pinned memory was reused"));
}

TEST_F(EmulatorTest, CopyPastAnAllocation) {
  EXPECT_THAT([&] { download(allocate(3), 4); }, failsWith("not within one allocation"));
}

TEST_F(EmulatorTest, BadProducts) {
  const MatmulShape good{8, 8, 8, false, false, 8, 8, 8, false, false};
  MatmulShape narrow = good;
  narrow.strideA = 7;
  float *matrix = allocate(64);
  EXPECT_THAT([&] { multiply(narrow, matrix, allocate(64)); }, failsWith("leading dimension 7"));
  EXPECT_THAT([&] { multiply(good, matrix, allocate(63)); }, failsWith("not within one"));
  EXPECT_THAT([&] { multiply(good, matrix, matrix); }, failsWith("D overlaps B"));
}

TEST_F(EmulatorTest, UnsupportedTypes) {
  const auto multiplyAs = [&](ElementType input, ElementType output, bool tf32) {
    const MatmulShape shape{8, 8, 8, false, false, 8, 8, 8, false, false, input, output, tf32};
    run(*createMatmul(*device, shape, {}), 8, {allocate(64), allocate(64)}, {allocate(64)},
        cudaWorkspaceBytes(shape));
  };
  using enum ElementType;
  multiplyAs(BF16, F32, false);
  EXPECT_THAT([&] { multiplyAs(F32, BF16, false); }, failsWith("unsupported types", "D bf16"));
  EXPECT_THAT([&] { multiplyAs(F16, BF16, false); }, failsWith("unsupported types"));
  EXPECT_THAT([&] { multiplyAs(F16, F16, true); }, failsWith("unsupported types", "TF32"));
  emulate(75);
  EXPECT_THAT([&] { multiplyAs(BF16, F32, false); }, failsWith("bf16 on sm_75"));
}

TEST_F(EmulatorTest, TheFp8Contract) {
  using enum ElementType;
  const auto multiplyAs = [&](int64_t k, bool transposeB, int offset) {
    const MatmulShape shape{16, 16, k, false, transposeB, k, 16, 16, false, false, E5M2, F32};
    run(*createMatmul(*device, shape, {}), 16,
        {allocate(80) + offset, allocate(64), allocate(1), allocate(1)}, {allocate(256)},
        cudaWorkspaceBytes(shape));
  };
  multiplyAs(16, true, 0);
  EXPECT_THAT([&] { multiplyAs(16, false, 0); }, failsWith("needs A transposed and B not"));
  EXPECT_THAT([&] { multiplyAs(8, true, 0); }, failsWith("multiples of 16 bytes"));
  EXPECT_THAT([&] { multiplyAs(16, true, 1); }, failsWith("not aligned to the 16 bytes"));
  emulate(86);
  EXPECT_THAT([&] { multiplyAs(16, true, 0); }, failsWith("FP8 on sm_86"));
}

TEST_F(EmulatorTest, BrokenPromisesToTheHeuristic) {
  const auto operation = createOwned<Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>>(
      "describe", cublasLtMatmulDescCreate, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const auto layout = createOwned<Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>>(
      "describe", cublasLtMatrixLayoutCreate, CUDA_R_32F, 4, 4, 4);
  const auto limits =
      createOwned<Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>>(
          "describe", cublasLtMatmulPreferenceCreate);
  const int64_t tooWide = CUBLAS_OP_T;
  EXPECT_EQ(cublasLtMatmulDescSetAttribute(operation.get(), CUBLASLT_MATMUL_DESC_TRANSA, &tooWide,
                                           sizeof tooWide),
            CUBLAS_STATUS_INVALID_VALUE);

  cublasLtMatrixLayout_t square = layout.get();
  cublasLtMatmulHeuristicResult_t chosen;
  int count = 0;
  check(cublasLtMatmulAlgoGetHeuristic(gpu().blas(), operation.get(), square, square, square,
                                       square, limits.get(), 1, &chosen, &count),
        "plan");
  const float one = 1, *a = allocate(20) + 4;
  float *c = allocate(16);
  const auto product = [&] {
    check(cublasLtMatmul(gpu().blas(), operation.get(), &one, a, square, a, square, &one, c, square,
                         c, square, &chosen.algo, nullptr, 0, gpu().stream()),
          "multiply");
  };
  EXPECT_THAT(product, failsWith("not aligned to the 256 bytes"));
}

using EmulatorDeathTest = EmulatorTest;

TEST_F(EmulatorDeathTest, HostTouchesDeviceMemory) {
  float *memory = upload(std::vector<float>{1});
  download(memory, 1);
  EXPECT_DEATH(*static_cast<volatile float *>(memory) = 2, "host touched emulated device memory");
}

#ifdef __SANITIZE_ADDRESS__
TEST_F(EmulatorDeathTest, SanitizerSeesAnOverrunOfDeviceMemory) {
  EXPECT_DEATH(launch<storesFour>(1, allocate(3)), "AddressSanitizer");
}
#endif

} // namespace
} // namespace gptc::cuda
