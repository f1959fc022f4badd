// The NCCL communicator's results, its overlap with kernels, and its graphs.
#include "test/unit/emulator/RanksFixture.h"

#include <sched.h>
#include <set>
#include <thread>

namespace gptc::cuda {
namespace {

using enum Collective;
using testing::ElementsAre;
using testing::IsNan;

__global__ void fill(float *out, float value) { *out = value; }
__global__ void copy(float *out, const float *in) { *out = *in; }

/// Small enough that sums over four ranks are exact in bf16.
std::vector<float> valuesOf(int rank, int64_t count) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = static_cast<float>((i + 1) * (rank + 2) % 53);
  return values;
}

std::vector<float> expected(Collective kind, Axes axes, Mesh mesh, int rank, int64_t count) {
  const int64_t own = mesh.index(axes, rank) * count, whole = mesh.size(axes) * count;
  std::vector<float> result(kind == AllGather ? whole : count);
  for (int other = 0; other < mesh.devices(); ++other) {
    if (mesh.group(axes, other) != mesh.group(axes, rank) || (kind == Slice && other != rank))
      continue;
    const std::vector<float> values = valuesOf(other, whole);
    const int64_t from = kind == ReduceScatter || kind == Slice ? own : 0;
    const int64_t to = kind == AllGather ? mesh.index(axes, other) * count : 0;
    for (int64_t i = 0; i < count; ++i)
      result[to + i] += values[from + i];
  }
  return result;
}

class CommunicatorTest : public RanksFixture {
protected:
  /// One collective of two transfers, of which the second is in place.
  template <typename T>
  void expectRight(Collective kind, Axes axes, Mesh mesh, int64_t count, bool recorded) {
    SCOPED_TRACE(testing::Message() << "kind " << static_cast<int>(kind) << ", axes "
                                    << static_cast<int>(axes) << ", rank " << rank);
    const int64_t own = mesh.index(axes, rank) * count, whole = mesh.size(axes) * count;
    const bool splits = kind == ReduceScatter || kind == Slice;
    const std::vector<float> values = valuesOf(rank, splits ? whole : count);
    std::vector<float> placed(kind == AllGather ? own : 0);
    placed.insert(placed.end(), values.begin(), values.end());
    placed.resize(whole);
    T *apart = allocate<T>(whole), *shared = uploadAs<T>(placed);
    T *inPlace = shared + (splits ? own : 0);
    const Transfer transfers[] = {{uploadAs<T>(values), apart, count},
                                  {shared + (kind == AllGather ? own : 0), inPlace, count}};
    const auto entry = [&] {
      communicator->start({kind, axes, elementTypeOf<T>}, transfers);
      communicator->finish();
    };
    recorded ? record(entry)->replay() : entry();
    const std::vector<float> right = expected(kind, axes, mesh, rank, count);
    EXPECT_TRUE(downloadFloats(apart, right.size()) == right);
    EXPECT_TRUE(downloadFloats(inPlace, right.size()) == right);
  }

  /// What a kernel sees of a sum of ones, over many runs. A slice is collective 1, and the sum 2.
  std::set<float> sumsSeen(int64_t awaited, bool recorded) {
    float *sum = allocate(1), *seen = allocate(1), *other = allocate(4);
    const auto entry = [&] {
      gpu().launch(kernelEntry<fill>(), {1, 1}, sum, 1);
      start(Slice, Axes::Data, other, other + 2, 1);
      start(AllReduce, Axes::Data, sum, sum, 1);
      communicator->await(awaited);
      for (int unrelated = 0; unrelated < 30; ++unrelated)
        gpu().launch(kernelEntry<fill>(), {1, 1}, other + 3, 0);
      gpu().launch(kernelEntry<copy>(), {1, 1}, seen, sum);
      communicator->finish();
    };
    const std::unique_ptr<Recording> graph = record(entry);
    std::set<float> results;
    for (int run = 0; run < 24; ++run) {
      recorded ? graph->replay() : entry();
      results.insert(download(seen, 1)[0]);
    }
    return results;
  }
};

TEST_F(CommunicatorTest, EveryCollectiveOnEveryAxis) {
  for (const Mesh mesh : {Mesh{2, 2}, Mesh{3, 1}, Mesh{1, 2}})
    onMesh(mesh, [&] {
      for (const Axes axes : {Axes::Tensor, Axes::Data, Axes::All})
        for (const Collective kind : {AllReduce, ReduceScatter, AllGather, Slice})
          if (mesh.size(axes) > 1) {
            expectRight<float>(kind, axes, mesh, 5, /*recorded=*/false);
            expectRight<BFloat16>(kind, axes, mesh, 3, /*recorded=*/true);
            expectRight<Float16>(kind, axes, mesh, 1, /*recorded=*/false);
          }
    });
}

TEST_F(CommunicatorTest, MoreThanASocketHolds) {
  const Mesh mesh{3, 1};
  onMesh(mesh, [&] { expectRight<float>(ReduceScatter, Axes::Data, mesh, 300001, false); });
}

TEST_F(CommunicatorTest, IntegersAreExactAndHalvesRoundAfterEachAddition) {
  onMesh({3, 1}, [&] {
    int32_t *counts = upload(std::vector<int32_t>{(1 << 24) + rank, -rank});
    auto *halves = uploadAs<BFloat16>({rank == 0 ? 256.0F : 1.0F});
    start(AllReduce, Axes::All, counts, counts, 2, ElementType::I32);
    start(AllReduce, Axes::All, halves, halves, 1, ElementType::BF16);
    communicator->finish();
    EXPECT_THAT(download(counts, 2), ElementsAre((3 << 24) + 3, -3));
    EXPECT_THAT(downloadFloats(halves, 1), ElementsAre(256)) << "258 is a bf16 too";
  });
}

TEST_F(CommunicatorTest, AReductionInPlacePoisonsTheOtherPieces) {
  onMesh({2, 1}, [&] {
    float *pieces = upload(std::vector<float>{1, 1});
    start(ReduceScatter, Axes::Data, pieces, pieces + rank, 1);
    communicator->finish();
    EXPECT_THAT(download(pieces, 2)[1 - rank], IsNan());
  });
}

TEST_F(CommunicatorTest, AMissingWaitChangesResults) {
  onMesh({2, 1}, [&] {
    for (const bool recorded : {false, true}) {
      EXPECT_THAT(sumsSeen(2, recorded), ElementsAre(2));
      EXPECT_THAT(sumsSeen(1, recorded), ElementsAre(1, 2));
    }
  });
}

TEST_F(CommunicatorTest, ARankThatNeverWaitsForItsGpuStillDoesItsPart) {
  onMesh({2, 1}, [&] {
    float *sum = upload(std::vector<float>{1});
    const auto entry = [&] {
      start(AllReduce, Axes::Data, sum, sum, 1);
      communicator->finish();
    };
    for (const bool recorded : {false, true}) {
      recorded ? record(entry)->replay() : entry();
      float result = rank == 0 ? download(sum, 1)[0] : 0;
      job->broadcast(&result, sizeof result);
      EXPECT_EQ(result, recorded ? 4 : 2);
    }
  });
}

TEST_F(CommunicatorTest, ReplaysAddUpTheirWaits) {
  onMesh({2, 1}, [&] {
    float *sum = upload(std::vector<float>{0});
    const std::unique_ptr<Recording> graph = record([&] {
      start(AllReduce, Axes::Data, sum, sum, 1);
      communicator->finish();
    });
    // The emulator does one thing at a time, so only some replays start the watch before the sum.
    for (int run = 0; run < 12; ++run) {
      if (rank == 1)
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
      graph->replay();
    }
    const double seconds = communicator->takeWaitSeconds();
    EXPECT_GT(seconds, rank == 0 ? 0.03 : 0);
    EXPECT_LT(seconds, 30);
    EXPECT_EQ(communicator->takeWaitSeconds(), 0);
  });
}

TEST_F(CommunicatorTest, CollectivesAreCountedAfreshAfterASpoiltCapture) {
  onMesh({2, 1}, [&] {
    float *sum = upload(std::vector<float>{1});
    device->beginRecording();
    start(AllReduce, Axes::Data, sum, sum, 1);
    EXPECT_THAT([&] { allocate(1); }, failsWith("during a graph's capture"));
    EXPECT_THAT([&] { device->endRecording(); }, failsWith("CUDA error 901"));
    start(AllReduce, Axes::Data, sum, sum, 1);
    communicator->await(1);
    EXPECT_THAT(download(sum, 1), ElementsAre(2));
  });
}

TEST_F(CommunicatorTest, RanksInDifferentNetworkNamespaces) {
  const pid_t probe = fork();
  if (probe == 0)
    _exit(unshare(CLONE_NEWNET) != 0);
  int status = -1;
  if (waitpid(probe, &status, 0) < 0 || status != 0)
    GTEST_SKIP() << "making a network namespace needs CAP_SYS_ADMIN";
  inRanks(3, [&] {
    ASSERT_EQ(unshare(CLONE_NEWNET), 0);
    connectAll({3, 1});
    expectRight<float>(AllGather, Axes::All, {3, 1}, 2, false);
  });
}

TEST_F(CommunicatorTest, NamesTheLibrarysVersion) {
  onMesh({2, 1}, [&] {
    EXPECT_THAT(communicator->describe(), testing::MatchesRegex("NCCL 2\\.[0-9]{2}\\.[0-9]+"));
  });
}

} // namespace
} // namespace gptc::cuda
