// NCCL requires a rank's collectives to start in call order, even across communicators. Unless NCCL
// enforces that itself (`NcclGroups::keepsOrder`), all collective queues share one stream.
#include "runtime/cuda/NcclCommunicator.h"

#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/NcclGroups.h"
#include "runtime/cuda/Placement.h"
#include "runtime/cuda/SideStreams.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/CudaOverheads.h"

#include <array>
#include <cstdio>
#include <exception>
#include <set>

namespace gptc::cuda {
namespace {

using Stream = SideStreams::Stream;

/// Creates a top-priority stream. A collective's blocks should be scheduled ahead of a large
/// kernel's blocks, because other GPUs are waiting for them.
Stream makeHighPriorityStream() {
  int least = 0, greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "read the streams' priorities");
  return createOwned<Stream>("create a stream", cudaStreamCreateWithPriority, cudaStreamNonBlocking,
                             greatest);
}

/// Allocates and zeroes all the device memory that an `NcclCommunicator` itself uses.
int64_t *allocateWords(Device &device) {
  const std::array<char, cudaCommunicatorBytes> zeros{};
  void *memory = device.allocate(cudaCommunicatorBytes);
  device.upload(memory, zeros.data(), cudaCommunicatorBytes);
  return static_cast<int64_t *>(memory);
}

class NcclCommunicator final : public Communicator {
public:
  NcclCommunicator(CudaDevice &device, Job &job, const Mesh &mesh, StopwatchKernels stopwatch)
      : device(device), mesh(mesh), rank(job.rank()), stopwatch(stopwatch),
        waited(allocateWords(device)),
        streams(device, collectiveQueues, makeHighPriorityStream, "start a collective",
                [this](cudaEvent_t end) { join(end); }),
        messages(device, mesh.pipeline > 1 ? 1 : 0, makeHighPriorityStream, "start a message",
                 [this](cudaEvent_t end) { join(end); }),
        groups(job, mesh) {
    device.load(stopwatch.start.address);
    device.load(stopwatch.stop.address);
    device.waiter.checkPeers = [this] { groups.throwIfFailed(); };
  }

  ~NcclCommunicator() override {
    // During stack unwinding, do not wait: the other ranks may never join the queued collectives.
    if (std::uncaught_exceptions() == 0 && drain())
      groups.close();
    device.waiter.checkPeers = nullptr;
  }

  /// NCCL loads and allocates lazily on a communicator's first use. Trigger that now, because it
  /// must not happen after the free-memory check or during graph capture.
  void warmUp() {
    int64_t *scratch = waited + 2; // Spare, and aligned to 16 bytes.
    const Transfer transfer{scratch, scratch, 1};
    reserve(1, 1);
    for (const Axes axes : mesh.communicators()) {
      start({Collective::AllReduce, axes, ElementType::I32}, {&transfer, 1});
      finish();
    }
    for (int stage = 0; mesh.pipeline > 1 && stage < mesh.pipeline; ++stage) {
      greet(stage, (stage + 1) % mesh.pipeline);
      greet((stage + 1) % mesh.pipeline, stage);
    }
    takeWaitSeconds();
  }

  void announce(const CollectiveShape &shape) override {
    if (shape.kind == Collective::Swap)
      peers.emplace(shape.axes, shape.peer);
    for (int peer = 0; shape.kind == Collective::AllToAll && peer < mesh.size(shape.axes); ++peer)
      peers.emplace(shape.axes, peer);
  }

  /// A send opens its own connection. Each rank takes its peers in the same order, so none hangs.
  void connectPeers() override {
    const Transfer apart{waited + 2, waited + 4, 1};
    for (const auto &[axes, peer] : peers) {
      if (peer != mesh.index(axes, rank))
        start({Collective::Swap, axes, ElementType::I32, peer}, {&apart, 1});
      finish();
    }
    takeWaitSeconds();
  }

  std::string describe() const override {
    const bool shared = mesh.communicators().size() > 1 && !groups.keepsOrder();
    return NcclGroups::describe() + (shared ? ", with one stream for all axes, which is slower; "
                                              "two need NCCL 2.27, a driver for CUDA 12.9 and "
                                              "NCCL_LAUNCH_ORDER_IMPLICIT=1"
                                            : "");
  }

  void reserve(int64_t collectives, int64_t) override { streams.reserve(collectives); }

  void start(const CollectiveShape &shape, std::span<const Transfer> transfers) override {
    const int side = groups.keepsOrder() ? queueOf(shape.axes) : 0;
    if (shape.kind == Collective::Slice) {
      slice(shape, transfers);
      streams.skip(side);
    } else {
      streams.start(side, [&](cudaStream_t stream) { groups.enqueue(shape, transfers, stream); });
    }
  }

  void await(int64_t number) override { streams.await(number); }
  void finish() override { streams.finish(); }

  /// Unless NCCL keeps the order of several communicators' work, a message holds the kernels up.
  void startMessage(Direction direction, int stage, std::span<const DeviceBytes> buffers) override {
    const auto enqueue = [&](cudaStream_t stream) {
      groups.enqueueMessage(direction, stage, buffers, stream);
    };
    if (groups.keepsOrder() || mesh.pipeline == mesh.devices())
      return messages.start(0, enqueue);
    enqueue(device.stream());
    messages.skip(0);
  }
  void awaitMessage(int64_t number) override { messages.await(number); }
  void finishMessages() override { messages.finish(); }

  double takeWaitSeconds() override {
    const int64_t before = reported;
    device.download(&reported, waited, sizeof reported);
    return static_cast<double>(reported - before) / 1e9;
  }

private:
  /// Sends a word from one stage to another, if this rank is in either.
  void greet(int from, int to) {
    const DeviceBytes word = std::as_writable_bytes(std::span(waited + 2, 1));
    if (const int own = mesh.stageOf(rank); own == from || own == to)
      startMessage(own == from ? Direction::Send : Direction::Receive, from + to - own, {&word, 1});
    finishMessages();
  }

  /// Copies this rank's slice on the compute stream, where the copy does not queue behind
  /// collectives and needs no event to rejoin.
  void slice(const CollectiveShape &shape, std::span<const Transfer> transfers) const {
    for (const Transfer &transfer : transfers) {
      const int64_t bytes = transfer.count * elementBytes(shape.type);
      const char *piece =
          static_cast<const char *>(transfer.source) + mesh.index(shape.axes, rank) * bytes;
      if (piece != transfer.destination)
        check(cudaMemcpyAsync(transfer.destination, piece, bytes, cudaMemcpyDeviceToDevice,
                              device.stream()),
              "copy within the GPU");
    }
  }

  /// Makes the compute stream wait for a collective's `end` event, and adds the stall to `waited`.
  void join(cudaEvent_t end) const {
    device.launch(stopwatch.start, {1, 1}, waited);
    check(cudaStreamWaitEvent(device.stream(), end, 0), "wait for a collective");
    device.launch(stopwatch.stop, {1, 1}, waited);
  }

  /// Waits for all queued work, and returns whether it succeeded.
  bool drain() const {
    try {
      streams.drain();
      messages.drain();
      return true;
    } catch (const RunError &error) {
      printTo(stderr, "warning: the last collectives were abandoned: {}\n", error.what());
      return false;
    }
  }

  CudaDevice &device;
  Mesh mesh;
  int rank;
  StopwatchKernels stopwatch;
  /// A device counter of the nanoseconds that `join` has stalled the compute stream.
  int64_t *waited;
  int64_t reported = 0;                 ///< The value of `*waited` at the last `takeWaitSeconds`.
  std::set<std::pair<Axes, int>> peers; ///< Those of the all-to-alls and swaps, by group and index.
  SideStreams streams, messages;
  /// Declared last, so that its destructor aborts stuck collectives before their streams are
  /// destroyed.
  NcclGroups groups;
};

} // namespace

std::unique_ptr<Communicator> connectNccl(Device &device, Job &job, const Mesh &mesh,
                                          StopwatchKernels stopwatch) {
  checkPlacement(device, job);
  auto communicator =
      std::make_unique<NcclCommunicator>(CudaDevice::from(device), job, mesh, stopwatch);
  communicator->warmUp();
  return communicator;
}

} // namespace gptc::cuda
