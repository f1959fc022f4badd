// Runs a test's body in several forked ranks, each with an emulated GPU.
#pragma once

#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/Nccl.h"
#include "test/unit/cuda/DeviceFixture.h"

#include <array>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace gptc::cuda {

/// A socket pair joins rank 0 to each rank.
class ForkedJob final : public Job {
public:
  explicit ForkedJob(int size) : pairs(size) {
    for (auto &pair : pairs)
      EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()), 0);
  }
  ~ForkedJob() override {
    for (const auto &pair : pairs)
      for (const int end : pair)
        close(end);
  }

  int rank() const override { return own; }
  int size() const override { return static_cast<int>(pairs.size()); }
  int localRank() const override { return own; }

  void broadcast(void *data, int64_t bytes) override {
    if (own != 0)
      ASSERT_EQ(recv(pairs[own][1], data, bytes, MSG_WAITALL), bytes);
    for (int rank = 1; own == 0 && rank < size(); ++rank)
      ASSERT_EQ(send(pairs[rank][0], data, bytes, 0), bytes);
  }
  void sendToRoot(const void *data, int64_t bytes) override {
    ASSERT_EQ(send(pairs[own][1], data, bytes, 0), bytes);
  }
  void receive(int rank, void *data, int64_t bytes) override {
    ASSERT_EQ(recv(pairs[rank][0], data, bytes, MSG_WAITALL), bytes);
  }

  int own = 0;

private:
  std::vector<std::array<int, 2>> pairs;
};

class RanksFixture : public DeviceFixture {
protected:
  /// Expects every rank to pass `body`'s checks, or to kill itself if it is `victim`.
  void inRanks(int size, const std::function<void()> &body, int victim = -1) {
    ForkedJob forked(size);
    job = &forked;
    std::fflush(nullptr);
    std::vector<pid_t> children(size);
    for (rank = 0; rank < size; ++rank) {
      forked.own = rank;
      children[rank] = fork();
      ASSERT_GE(children[rank], 0);
      if (children[rank] == 0)
        runRank(body);
    }
    for (int child = 0; child < size; ++child) {
      int status = -1;
      waitpid(children[child], &status, 0);
      EXPECT_EQ(status, child == victim ? SIGKILL : 0) << "rank " << child;
    }
  }

  void onMesh(Mesh mesh, const std::function<void()> &body, int victim = -1) {
    const auto connected = [&] {
      connectAll(mesh);
      body();
    };
    inRanks(mesh.devices(), connected, victim);
  }

  /// Each rank shuffles by a seed of its own.
  void connectAll(Mesh mesh) {
    restart(rank);
    communicator = fabric.connect(*device, *job, mesh);
    device->communicator = communicator.get();
  }

  void start(Collective kind, Axes axes, const void *source, void *destination, int64_t count,
             ElementType type = ElementType::F32) {
    const Transfer transfer{source, destination, count};
    communicator->start({kind, axes, type}, {&transfer, 1});
  }

  std::unique_ptr<Recording> record(const std::function<void()> &entry) {
    device->beginRecording();
    entry();
    return device->endRecording();
  }

  CudaDevice &gpu() { return CudaDevice::from(*device); }

  Job *job = nullptr;
  int rank = 0;
  std::unique_ptr<Communicator> communicator;

private:
  [[noreturn]] void runRank(const std::function<void()> &body) {
    alarm(30); // A hang becomes a failure.
    try {
      body();
      communicator.reset();
    } catch (const std::exception &error) {
      ADD_FAILURE() << "rank " << rank << ": " << error.what();
    }
    std::fflush(nullptr);
    _exit(HasFailure());
  }
};

} // namespace gptc::cuda
