// NCCL needs all of a rank's communicators to start in the order of their calls. Unless it sees to
// that itself, the queues share one stream.
#include "runtime/cuda/NcclCommunicator.h"

#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/NcclGroups.h"
#include "runtime/cuda/Placement.h"
#include "runtime/cuda/SideStreams.h"
#include "support/base/Error.h"
#include "support/contract/CudaOverheads.h"

#include <array>
#include <cstdio>
#include <exception>

namespace gptc::cuda {
namespace {

using Stream = SideStreams::Stream;

/// A collective's blocks go before a large kernel's, since other GPUs are waiting for them.
Stream makeUrgentStream() {
  int least = 0, greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "read the streams' priorities");
  return createOwned<Stream>("create a stream", cudaStreamCreateWithPriority, cudaStreamNonBlocking,
                             greatest);
}

/// All the device memory that a communicator takes. It starts as zeros.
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
        streams(device, collectiveQueues, makeUrgentStream, "start a collective",
                [this](cudaEvent_t end) { join(end); }),
        groups(job, mesh) {
    device.load(stopwatch.start.address);
    device.load(stopwatch.stop.address);
    device.waiter.checkPeers = [this] { groups.throwIfFailed(); };
  }

  ~NcclCommunicator() override {
    // With an exception on its way, the other ranks may never do their part of what is queued.
    if (std::uncaught_exceptions() == 0 && drain())
      groups.close();
    device.waiter.checkPeers = nullptr;
  }

  /// NCCL loads and allocates some things at a communicator's first use, which must come neither
  /// after the check of free memory nor in a capture.
  void warmUp() {
    int64_t *scratch = waited + 2; // Spare, and aligned to 16 bytes.
    const Transfer transfer{scratch, scratch, 1};
    reserve(1, 1);
    for (const Axis axis : {Axis::Tensor, Axis::Data, Axis::All}) {
      if (mesh.size(axis) > 1)
        start({Collective::AllReduce, axis, ElementType::I32}, {&transfer, 1});
      finish();
    }
    takeWaitSeconds();
  }

  std::string describe() const override {
    const bool shared = mesh.data > 1 && mesh.tensor > 1 && !groups.keepsOrder();
    return NcclGroups::describe() + (shared ? ", with one stream for both axes, which is slower; "
                                              "two need NCCL 2.27, a driver for CUDA 12.9 and "
                                              "NCCL_LAUNCH_ORDER_IMPLICIT=1"
                                            : "");
  }

  void reserve(int64_t collectives, int64_t) override { streams.reserve(collectives); }

  void start(const CollectiveShape &shape, std::span<const Transfer> transfers) override {
    const int lane = groups.keepsOrder() ? queueOf(shape.axis) : 0;
    if (shape.kind == Collective::Slice) {
      slice(shape, transfers);
      streams.skip(lane);
    } else {
      streams.start(lane, [&](cudaStream_t stream) { groups.enqueue(shape, transfers, stream); });
    }
  }

  void await(int64_t number) override { streams.await(number); }
  void finish() override { streams.finish(); }

  double takeWaitSeconds() override {
    const int64_t before = reported;
    device.download(&reported, waited, sizeof reported);
    return static_cast<double>(reported - before) / 1e9;
  }

private:
  /// On the device's own stream, where a copy does not queue behind collectives and needs no join.
  void slice(const CollectiveShape &shape, std::span<const Transfer> transfers) const {
    for (const Transfer &transfer : transfers) {
      const int64_t bytes = transfer.count * elementBytes(shape.type);
      const char *piece =
          static_cast<const char *>(transfer.source) + mesh.index(shape.axis, rank) * bytes;
      if (piece != transfer.destination)
        check(cudaMemcpyAsync(transfer.destination, piece, bytes, cudaMemcpyDeviceToDevice,
                              device.stream()),
              "copy within the GPU");
    }
  }

  /// Holds back the device for a collective, and times that.
  void join(cudaEvent_t end) const {
    device.launch(stopwatch.start, {1, 1}, waited);
    check(cudaStreamWaitEvent(device.stream(), end, 0), "wait for a collective");
    device.launch(stopwatch.stop, {1, 1}, waited);
  }

  /// Whether all that is queued ends well.
  bool drain() const {
    try {
      streams.drain();
      return true;
    } catch (const RunError &error) {
      std::fprintf(stderr, "warning: the last collectives were abandoned: %s\n", error.what());
      return false;
    }
  }

  CudaDevice &device;
  Mesh mesh;
  int rank;
  StopwatchKernels stopwatch;
  int64_t *waited;      ///< On the device: the nanoseconds of all joins so far.
  int64_t reported = 0; ///< Its value at the last `takeWaitSeconds`.
  SideStreams streams;
  NcclGroups groups; ///< Last, so that it frees a stuck stream before that is destroyed.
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
