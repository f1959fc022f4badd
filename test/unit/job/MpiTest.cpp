// The CPU's collectives against their definitions, on a mesh of three by two real ranks.
#include "runtime/cpu/Mpi.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/MpiSegment.h"
#include "runtime/job/ConnectedJob.h"
#include "runtime/job/LocalRanks.h"
#include "support/base/Error.h"
#include "support/base/Format.h"

#include <gtest/gtest.h>
#include <list>
#include <sys/mman.h>

namespace gptc {
namespace {

using enum Collective;

constexpr Mesh mesh{3, 2};

/// Whole numbers, so that sums are exact in any order.
float element(int rank, int64_t index) { return static_cast<float>((index % 1009 + 1) << rank); }

/// One tensor of a collective, as one rank sees it.
struct Case {
  Collective kind;
  Axes axes;
  int64_t count;
  int rank;

  int size() const { return mesh.size(axes); }
  int64_t ownPiece() const { return mesh.index(axes, rank) * count; }
  int64_t sourceSize() const {
    return kind == ReduceScatter || kind == Slice ? size() * count : count;
  }
  int64_t resultSize() const { return kind == AllGather ? size() * count : count; }

  float expected(int64_t index) const {
    float sum = 0;
    for (int other = 0; other < mesh.devices(); ++other) {
      if (mesh.group(axes, other) != mesh.group(axes, rank) || (kind == Slice && other != rank))
        continue;
      if (kind != AllGather)
        sum += element(other, kind == AllReduce ? index : ownPiece() + index);
      else if (mesh.index(axes, other) == index / count)
        sum += element(other, index % count);
    }
    return sum;
  }

  void verify(const float *result, int64_t first, int64_t end) const {
    for (int64_t i = first; i < end; ++i)
      if (result[i] != expected(i))
        throw RunError(strFormat(
            "collective {} on axes {} of {} elements has {:g} at {}, expected {:g}",
            static_cast<int>(kind), static_cast<int>(axes), count, result[i], i, expected(i)));
  }
};

struct Operands {
  Operands(const Case &what, bool inPlace)
      : what(what), memory(what.sourceSize() + what.resultSize(), -1) {
    float *source = memory.data();
    result = source + what.sourceSize();
    if (inPlace) {
      result = source + (what.sourceSize() > what.count ? what.ownPiece() : 0);
      source += what.resultSize() > what.count ? what.ownPiece() : 0;
    }
    for (int64_t i = 0; i < what.sourceSize(); ++i)
      source[i] = element(what.rank, i);
    transfer = {source, result, what.count};
  }

  Case what;
  std::vector<float> memory;
  float *result;
  Transfer transfer;
};

/// All are under way together, and each is checked as soon as it has been awaited.
void checkCollectives(Communicator &communicator, int rank, bool inPlace) {
  // Fewer elements than ranks, and several segments with a ragged one.
  constexpr int64_t counts[] = {1, 300'007, 5};
  std::list<Operands> all;
  for (const Collective kind : {AllReduce, ReduceScatter, AllGather, Slice}) {
    for (const Axes axes : {Axes::Tensor, Axes::Data, Axes::All}) {
      std::vector<Transfer> transfers;
      for (const int64_t count : counts)
        transfers.push_back(all.emplace_back(Case{kind, axes, count, rank}, inPlace).transfer);
      const ElementType type = kind == Slice ? ElementType::I32 : ElementType::F32;
      communicator.start({kind, axes, type}, transfers);
    }
  }
  int64_t done = 0;
  for (const Operands &operands : all) {
    communicator.await(done++ / std::ssize(counts) + 1);
    operands.what.verify(operands.result, 0, operands.what.resultSize());
  }
  communicator.finish();
}

/// Only the last segment is run, so the rest of the memory is never touched.
void checkLargeCount(int rank) {
  const Case what{ReduceScatter, Axes::Tensor, (int64_t{1} << 31) + 100, rank};
  const int64_t first = what.count - 50;
  void *memory = ::mmap(nullptr, what.sourceSize() * sizeof(float), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED)
    throw RunError("cannot reserve the addresses");
  auto *source = static_cast<float *>(memory);
  for (const int64_t piece : {int64_t{0}, what.count})
    for (int64_t i = piece + first; i < piece + what.count; ++i)
      source[i] = element(rank, i);
  cpu::MpiSegment segment(mesh, rank);
  float *result = source + what.ownPiece();
  segment.begin({what.kind, what.axes, ElementType::F32}, {source, result, what.count}, first, 0);
  while (!segment.advance())
    std::this_thread::yield();
  what.verify(result, first, what.count);
}

int runRank(const Launcher &launcher) {
  ConnectedJob job(launcher, 600);
  const std::unique_ptr<Device> device = cpu::makeDevice(1, {});
  job.guard([&] {
    const std::unique_ptr<Communicator> communicator = cpu::fabric.connect(*device, job, mesh);
    for (const bool inPlace : {false, true})
      checkCollectives(*communicator, job.rank(), inPlace);
    checkLargeCount(job.rank());
    if (communicator->takeWaitSeconds() <= 0 || communicator->takeWaitSeconds() != 0)
      throw RunError("the wait was not counted once");
  });
  return 0;
}

TEST(Mpi, CollectivesMatchTheirDefinitions) {
  EXPECT_EQ(runLocalRanks(Fabric::Library::Mpi, mesh.devices(), {}), 0);
}

} // namespace
} // namespace gptc

/// The test starts this executable again as its ranks.
int main(int argc, char **argv) {
  if (const std::optional<gptc::Launcher> launcher = gptc::findLauncher())
    return gptc::runRank(*launcher);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
