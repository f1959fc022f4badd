// Forks the communication stream from the device's and joins it again, by events alone, so that an
// entry point is captured as one graph. With one such stream, all of a rank's communicators run in
// the order of their calls, as NCCL demands.
#include "runtime/cuda/NcclCommunicator.h"

#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/NcclGroups.h"
#include "runtime/cuda/Placement.h"
#include "support/Error.h"

#include <cassert>
#include <cstdio>
#include <exception>
#include <utility>

namespace gptc::cuda {
namespace {

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;

/// A collective's blocks go before a large kernel's, since other GPUs are waiting for them.
Stream makeUrgentStream() {
  int least = 0, greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "read the streams' priorities");
  return createOwned<Stream>("create a stream", cudaStreamCreateWithPriority, cudaStreamNonBlocking,
                             greatest);
}

Event makeEvent() {
  return createOwned<Event>("create an event", cudaEventCreateWithFlags, cudaEventDisableTiming);
}

template <typename T>
T *allocateZero(Device &device) {
  const T zero = 0;
  void *memory = device.allocate(sizeof zero);
  device.upload(memory, &zero, sizeof zero);
  return static_cast<T *>(memory);
}

class NcclCommunicator final : public Communicator {
public:
  NcclCommunicator(CudaDevice &device, Job &job, const Mesh &mesh, StopwatchKernels stopwatch)
      : device(device), mesh(mesh), rank(job.rank()), stopwatch(stopwatch),
        waited(allocateZero<int64_t>(device)), groups(job, mesh) {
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
    auto *scratch = allocateZero<int32_t>(device);
    const Transfer transfer{scratch, scratch, 1};
    reserve(1, 1);
    for (const Axis axis : {Axis::Tensor, Axis::Data, Axis::All}) {
      if (mesh.size(axis) > 1)
        start({Collective::AllReduce, axis, ElementType::I32}, {&transfer, 1});
      finish();
    }
    takeWaitSeconds();
  }

  std::string describe() const override { return NcclGroups::describe(); }

  void reserve(int64_t collectives, int64_t) override {
    sentAmongFirst.reserve(collectives + 1);
    while (std::cmp_less(ends.size(), collectives))
      ends.push_back(makeEvent());
  }

  void start(const CollectiveShape &shape, std::span<const Transfer> transfers) override {
    size_t sent = sentAmongFirst.back();
    if (shape.kind == Collective::Slice) {
      slice(shape, transfers);
    } else {
      if (sent == ends.size())
        ends.push_back(makeEvent());
      check(cudaEventRecord(fork.get(), device.stream()), "record an event");
      check(cudaStreamWaitEvent(stream.get(), fork.get(), 0), "start a collective");
      groups.enqueue(shape, transfers, stream.get());
      check(cudaEventRecord(ends[sent++].get(), stream.get()), "record an event");
    }
    sentAmongFirst.push_back(sent);
  }

  void await(int64_t count) override {
    assert(std::cmp_less(count, sentAmongFirst.size()) && "awaited before it was started");
    if (const size_t sent = sentAmongFirst[count]; sent > joined) {
      join(sent);
      joined = sent;
    }
  }

  void finish() override {
    // Counting starts again even if the join fails, as it does in a spoilt capture.
    const size_t sent = sentAmongFirst.back();
    sentAmongFirst.resize(1);
    if (sent > std::exchange(joined, 0))
      join(sent);
  }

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

  /// Holds back the device for the first `sent` collectives on `stream`, and times that.
  void join(size_t sent) const {
    device.launch(stopwatch.start, {1, 1}, waited);
    check(cudaStreamWaitEvent(device.stream(), ends[sent - 1].get(), 0), "wait for a collective");
    device.launch(stopwatch.stop, {1, 1}, waited);
  }

  /// Whether all that is queued ends well.
  bool drain() const {
    try {
      device.finish();
      device.waiter.await(stream.get());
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
  Stream stream = makeUrgentStream();
  Event fork = makeEvent();
  std::vector<Event> ends; ///< Of the collectives on `stream` since the last `finish`.
  /// At n, how many of the first n collectives are on `stream`; the rest are slices.
  std::vector<size_t> sentAmongFirst{0};
  size_t joined = 0;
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
