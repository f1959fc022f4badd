// Planted faults, with which NCCL would hang or corrupt memory, and its stand-in must not.
#include "test/unit/emulator/RanksFixture.h"

#include <csignal>

namespace gptc::cuda {
namespace {

using enum Collective;
using testing::HasSubstr;
using testing::internal::CaptureStderr;
using testing::internal::GetCapturedStderr;

class NcclFaultsTest : public RanksFixture {
protected:
  /// Expects the wait after `entry` to fail with NCCL's error, and the unwinding to free the GPU.
  template <typename... Words>
  void expectFailure(const std::function<void(float *)> &entry, const Words &...words) {
    float *memory = upload(std::vector<float>(8));
    const auto run = [&] {
      const Closer closer{communicator};
      entry(memory);
      communicator->finish();
      download(memory, 1);
    };
    CaptureStderr();
    EXPECT_THAT(run, failsWith("cannot finish a collective", words...));
    EXPECT_EQ(GetCapturedStderr(), "");
    gpu().finish();
  }

private:
  struct Closer {
    ~Closer() { owner.reset(); }
    std::unique_ptr<Communicator> &owner;
  };
};

TEST_F(NcclFaultsTest, DifferentKinds) {
  onMesh({2, 1}, [&] {
    expectFailure([&](float *x) { start(rank ? AllGather : AllReduce, Axes::Data, x, x + 4, 1); },
                  "rank 0 calls ncclAllReduce", "rank 1 calls ncclAllGather");
  });
}

TEST_F(NcclFaultsTest, DifferentCounts) {
  onMesh({3, 1}, [&] {
    expectFailure([&](float *x) { start(AllReduce, Axes::Data, x, x, rank == 2 ? 3 : 4); },
                  "rank 0 calls ncclAllReduce of 4", "rank 2 calls ncclAllReduce of 3");
  });
}

TEST_F(NcclFaultsTest, DifferentTypesOfOneSize) {
  onMesh({2, 1}, [&] {
    const ElementType type = rank ? ElementType::F16 : ElementType::BF16;
    expectFailure([&](float *x) { start(AllReduce, Axes::Data, x, x, 1, type); }, "1 bf16",
                  "1 fp16");
  });
}

TEST_F(NcclFaultsTest, ACircleAcrossCommunicators) {
  // Rank 0 would wait for 1, that for 3, that for 2, and that for 0.
  onMesh({2, 2}, [&] {
    const bool tensorFirst = rank == 0 || rank == 3;
    const auto entry = [&](float *x) {
      start(AllReduce, tensorFirst ? Axes::Tensor : Axes::Data, x, x, 1);
      start(AllReduce, tensorFirst ? Axes::Data : Axes::Tensor, x + 1, x + 1, 1);
    };
    expectFailure(entry, "on communicator 1, but rank 1", "on communicator 2");
  });
}

TEST_F(NcclFaultsTest, OnlyOneRankCaptures) {
  onMesh({2, 1}, [&] {
    const auto entry = [&](float *x) {
      const auto sum = [&] {
        start(AllReduce, Axes::Data, x, x, 1);
        communicator->finish();
      };
      rank == 0 ? record(sum)->replay() : sum();
    };
    expectFailure(entry, "in a graph, but rank 1");
  });
}

TEST_F(NcclFaultsTest, AKilledRank) {
  const auto body = [&] {
    if (rank == 1)
      raise(SIGKILL);
    expectFailure([&](float *x) { start(AllReduce, Axes::Data, x, x, 1); }, "rank 1 has exited");
  };
  onMesh({2, 1}, body, /*victim=*/1);
}

TEST_F(NcclFaultsTest, ABlockingWaitForAFailedCollective) {
  onMesh({2, 1}, [&] {
    float *x = allocate(2);
    start(AllReduce, Axes::Data, x, x, 1 + rank);
    communicator->finish();
    EXPECT_THAT([&] { check(cudaStreamSynchronize(gpu().stream()), "wait"); },
                failsWith("would wait for ever", "the ranks disagree"));
    CaptureStderr();
    communicator.reset();
    EXPECT_THAT(GetCapturedStderr(), HasSubstr("the last collectives were abandoned"));
  });
}

TEST_F(NcclFaultsTest, BadBuffers) {
  onMesh({2, 1}, [&] {
    float *x = allocate(4);
    EXPECT_THAT([&] { start(AllReduce, Axes::Data, x, x + 1, 2); }, failsWith("overlap"));
    EXPECT_THAT([&] { start(AllGather, Axes::Data, x + 1 - rank, x, 1); }, failsWith("overlap"));
    EXPECT_THAT([&] { start(ReduceScatter, Axes::Data, x, x + 1 - rank, 1); },
                failsWith("overlap"));
    EXPECT_THAT([&] { start(AllGather, Axes::Data, allocate(3), x, 3); },
                failsWith("the destination", "not within one allocation"));
    EXPECT_THAT([&] { start(AllReduce, Axes::Data, reinterpret_cast<char *>(x) + 2, x + 2, 1); },
                failsWith("the source", "not aligned"));
    const Transfer chained[] = {{x, x + 1, 1}, {x + 1, x + 2, 1}};
    EXPECT_THAT(([&] { communicator->start({AllReduce, Axes::Data, ElementType::F32}, chained); }),
                failsWith("in the same group"));
  });
}

TEST_F(NcclFaultsTest, AGraphOutlivesItsCommunicator) {
  for (const bool outlives : {false, true})
    onMesh({2, 1}, [&] {
      float *x = allocate(1);
      std::unique_ptr<Recording> graph = record([&] {
        start(AllReduce, Axes::Data, x, x, 1);
        communicator->finish();
      });
      graph->replay();
      if (!outlives)
        graph.reset();
      CaptureStderr();
      communicator.reset();
      EXPECT_EQ(GetCapturedStderr().find("a graph still holds it") != std::string::npos, outlives);
    });
}

} // namespace
} // namespace gptc::cuda
