// Stand-ins for the CUDA runtime's functions, under NVIDIA's own declarations. They refuse whatever
// hardware forbids, and some things that it merely makes slow or racy.
#include "runtime/emulator/Gpu.h"
#include "runtime/emulator/Grid.h"
#include "runtime/emulator/Memory.h"
#include "runtime/emulator/Shuffler.h"
#include "runtime/emulator/Streams.h"
#include "support/base/Format.h"
#include "support/system/Launcher.h"

#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <unistd.h>

using namespace gptc;
using namespace gptc::emulator;

namespace {

struct Event {
  Mark lastRecording;
  std::shared_ptr<int64_t> time; ///< In ticks. Null unless the event keeps time.
};

struct Runtime {
  ~Runtime() {
    if (const char *asked = std::getenv("GPTC_EMULATOR_REPORT");
        asked && std::string_view(asked) == "1")
      printTo(stderr, "emulator: allocated {} bytes of device memory and {} of pinned memory\n",
              deviceBytes, pinnedBytes);
  }

  uint64_t seed = 0;
  int device = 0;
  size_t deviceBytes = 0, pinnedBytes = 0; ///< Totals ever allocated; frees are not subtracted.
  bool inHostFunction = false;
  std::map<const void *, size_t> grantedSharedBytes;
  std::string lastMessage;
};

Runtime &runtime() {
  static Runtime instance;
  return instance;
}

Streams &streams() { return Streams::instance(); }
DeviceMemory &memory() { return DeviceMemory::instance(); }
PinnedMemory &pinned() { return PinnedMemory::instance(); }
Event &eventOf(cudaEvent_t handle) { return *reinterpret_cast<Event *>(handle); }

cudaError_t report(const Fault &fault) {
  runtime().lastMessage = std::string("emulator: ") + fault.what();
  return fault.status;
}

/// Runs `body`, even on a stopped device, and turns any fault into a status.
template <typename Body>
cudaError_t always(Body body) {
  try {
    if (runtime().inHostFunction)
      throw Fault(cudaErrorNotPermitted, "a host function must not call CUDA");
    body();
  } catch (const Fault &fault) {
    return report(fault);
  }
  return streams().failure() ? report(*streams().failure()) : cudaSuccess;
}

template <typename Body>
cudaError_t unlessStopped(Body body) {
  return streams().failure() ? report(*streams().failure()) : always(body);
}

std::optional<uint64_t> numberFromEnvironment(const char *name) {
  const char *text = std::getenv(name);
  if (!text || !*text)
    return std::nullopt;
  uint64_t number = 0;
  const char *end = text + std::strlen(text);
  const auto [stop, error] = std::from_chars(text, end, number);
  require(error == std::errc() && stop == end, "{} must be a whole number, not '{}'", name, text);
  return number;
}

/// Returns the number of GPUs that all processes share, if `GPTC_EMULATOR_DEVICES` sets it.
/// Otherwise a machine has one GPU per local rank.
std::optional<uint64_t> sharedDevices() { return numberFromEnvironment("GPTC_EMULATOR_DEVICES"); }

int deviceCount() {
  const std::optional<gptc::Launcher> launcher = gptc::findLauncher();
  const int ranks = launcher ? launcher->localSize.value_or(launcher->localRank + 1) : 1;
  return static_cast<int>(std::min<uint64_t>(sharedDevices().value_or(ranks), 1024));
}

/// Returns an identifier that is unique among the job's GPUs, for use as the UUID.
std::array<int, 2> identityOf(int device) {
  if (sharedDevices())
    return {device, 0};
  const std::optional<gptc::Launcher> launcher = gptc::findLauncher();
  if (launcher)
    return {launcher->rank - launcher->localRank + device, 0};
  return {device, getpid()};
}

void requireDevice(int device) {
  if (device < 0 || device >= deviceCount())
    throw Fault(cudaErrorInvalidDevice, strFormat("there is no device {}", device));
}

template <typename Awaited>
cudaError_t query(const Awaited &awaited) {
  bool done = false;
  const cudaError_t status = unlessStopped([&] { done = streams().poll(awaited); });
  return status == cudaSuccess && !done ? cudaErrorNotReady : status;
}

void requireDeviceMemory(const void *begin, size_t bytes) {
  require(memory().holds(begin, bytes),
          "a copy of {} bytes at {} is not within one allocation of device memory", bytes, begin);
}

void enqueueUpload(void *destination, const void *source, size_t bytes, cudaStream_t stream) {
  requireDeviceMemory(destination, bytes);
  require(pinned().holds(source, bytes),
          "an upload from memory that is not pinned would wait for the device");
  // Do not watch a captured copy's source: the host is expected to change it between replays.
  const auto watched = streams().isCapturing(stream) ? nullptr : pinned().watch(source, bytes);
  streams().enqueue(stream, [=] {
    require(!watched || !watched->changedByHost,
            "pinned memory was reused before the device had copied it; wait for an event first");
    std::memcpy(destination, source, bytes);
  });
}

void enqueueDownload(void *destination, const void *source, size_t bytes, cudaStream_t stream) {
  requireDeviceMemory(source, bytes);
  require(!memory().spans(destination), "the destination of a download is device memory");
  if (!pinned().holds(destination, bytes)) {
    streams().forbidInCapture("copying to memory that is not pinned");
    streams().refuseIfStalled();
  }
  streams().enqueue(stream, [=] { std::memcpy(destination, source, bytes); });
}

void enqueueDeviceCopy(void *destination, const void *source, size_t bytes, cudaStream_t stream) {
  requireDeviceMemory(source, bytes);
  requireDeviceMemory(destination, bytes);
  require(!overlap(source, bytes, destination, bytes), "a copy's source overlaps its destination");
  streams().enqueue(stream, [=] { std::memcpy(destination, source, bytes); });
}

} // namespace

// Errors and the device.

const char *cudaGetErrorString(cudaError_t error) {
  return error == cudaSuccess ? "no error" : runtime().lastMessage.c_str();
}

cudaError_t cudaGetLastError() {
  return always([] {});
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
  return always([&] { *driverVersion = gpu.driverVersion ? gpu.driverVersion : CUDART_VERSION; });
}

cudaError_t cudaGetDeviceCount(int *count) {
  return always([&] { *count = deviceCount(); });
}

cudaError_t cudaGetDevice(int *device) {
  return always([&] { *device = runtime().device; });
}

cudaError_t cudaSetDevice(int device) {
  return unlessStopped([&] {
    requireDevice(device);
    require(device == runtime().device || memory().isUnused(),
            "a process uses one device, and this one has memory on device {}", runtime().device);
    runtime().device = device;
    runtime().seed = numberFromEnvironment("GPTC_EMULATOR_SEED").value_or(0);
    shuffler() = Shuffler(runtime().seed);
  });
}

cudaError_t cudaDeviceReset() {
  streams().reset();
  runtime().grantedSharedBytes.clear();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *prop, int device) {
  return unlessStopped([&] {
    requireDevice(device);
    *prop = {};
    const std::array<int, 2> identity = identityOf(device);
    std::memcpy(prop->uuid.bytes, identity.data(), sizeof identity);
    strFormat("GPU emulated on the CPU with seed {}", runtime().seed)
        .copy(prop->name, sizeof prop->name - 1);
    prop->major = gpu.sm / 10;
    prop->minor = gpu.sm % 10;
    prop->sharedMemPerBlockOptin = gpu.sharedBytesLimit();
    prop->multiProcessorCount = 1;
  });
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attr, int) {
  return unlessStopped([&] {
    require(attr == cudaDevAttrClockRate || attr == cudaDevAttrMemoryClockRate,
            "device attribute {} is not emulated", attr);
    *value = 0; // The emulator says nothing about speed.
  });
}

// Memory.

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
  return unlessStopped([&] {
    memory().noteFreeReading();
    *free = memory().freeBytes();
    *total = memory().totalBytes();
  });
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
  return unlessStopped([&] {
    streams().forbidInCapture("allocating");
    *devPtr = memory().allocate(size);
    runtime().deviceBytes += size;
  });
}

cudaError_t cudaFree(void *devPtr) {
  return always([&] {
    streams().awaitAll();
    memory().release(devPtr);
  });
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned int) {
  return unlessStopped([&] {
    streams().forbidInCapture("allocating");
    *pHost = pinned().allocate(size);
    runtime().pinnedBytes += size;
  });
}

cudaError_t cudaFreeHost(void *ptr) {
  return always([&] {
    streams().awaitAll();
    pinned().release(ptr);
  });
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return unlessStopped([&] {
    if (kind == cudaMemcpyDeviceToDevice)
      return enqueueDeviceCopy(dst, src, count, stream);
    require(kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToHost,
            "only copies to, from and within the device are emulated");
    (kind == cudaMemcpyHostToDevice ? enqueueUpload : enqueueDownload)(dst, src, count, stream);
  });
}

// Streams and events.

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned int flags) {
  return unlessStopped([&] {
    require(flags == cudaStreamNonBlocking, "only non-blocking streams are emulated");
    *pStream = streams().create();
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
  return unlessStopped([&] {
    *leastPriority = 0;
    *greatestPriority = -5;
  });
}

// A priority guarantees no ordering, so the emulator's random scheduling ignores it.
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned int flags, int) {
  return cudaStreamCreateWithFlags(pStream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return always([&] { streams().destroy(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return unlessStopped([&] { streams().await(stream); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return query(stream); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int) {
  return unlessStopped([&] { streams().waitEvent(stream, eventOf(event).lastRecording); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags) {
  return unlessStopped([&] {
    const bool timed = (flags & cudaEventDisableTiming) == 0;
    *event =
        reinterpret_cast<cudaEvent_t>(new Event{{}, timed ? std::make_shared<int64_t>() : nullptr});
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return always([&] { delete &eventOf(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return unlessStopped([&] {
    if (const auto time = eventOf(event).time) {
      streams().forbidInCapture("recording an event that keeps time");
      streams().enqueue(stream, [time] { *time = streams().ticks; });
    }
    eventOf(event).lastRecording = streams().record(stream);
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return unlessStopped([&] { streams().await(eventOf(event).lastRecording); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return query(eventOf(event).lastRecording); }

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
  return unlessStopped([&] {
    for (const Event &event : {eventOf(start), eventOf(end)})
      require(event.time && event.lastRecording.milestone && *event.lastRecording.milestone,
              "an event keeps no time, or has not been reached");
    *ms = static_cast<float>(*eventOf(end).time - *eventOf(start).time) / 1000;
  });
}

// Graphs. An executable graph shares ownership of its nodes with its queued launches, so it may be
// destroyed at any time.

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return unlessStopped([&] { streams().beginCapture(stream); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
  *pGraph = nullptr;
  return always([&] {
    Graph graph = streams().endCapture(stream);
    *pGraph = reinterpret_cast<cudaGraph_t>(new Graph(std::move(graph)));
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return always([&] { delete reinterpret_cast<Graph *>(graph); });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
  return unlessStopped([&] {
    require(graph != nullptr, "only a whole graph can be instantiated");
    require((flags & ~cudaGraphInstantiateFlagUseNodePriority) == 0,
            "graph flags {} are not emulated", flags);
    *pGraphExec = reinterpret_cast<cudaGraphExec_t>(new Graph(*reinterpret_cast<Graph *>(graph)));
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return always([&] { delete reinterpret_cast<Graph *>(graphExec); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return unlessStopped([&] { streams().launch(*reinterpret_cast<Graph *>(graphExec), stream); });
}

// Kernels.

cudaError_t cudaFuncSetAttribute(const void *func, cudaFuncAttribute attr, int value) {
  return unlessStopped([&] {
    require(attr == cudaFuncAttributeMaxDynamicSharedMemorySize,
            "function attribute {} is not emulated", attr);
    require(static_cast<size_t>(value) <= gpu.sharedBytesLimit(),
            "{} asks for {} bytes of shared memory, but a block has {}",
            nameOf(*static_cast<const KernelRecord *>(func)), value, gpu.sharedBytesLimit());
    runtime().grantedSharedBytes[func] = value;
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData) {
  return unlessStopped([&] {
    streams().enqueue(stream, [=] {
      const DeviceMemory::NoAccess onTheHost;
      runtime().inHostFunction = true;
      fn(userData);
      runtime().inHostFunction = false;
    });
  });
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream) {
  return unlessStopped([&] {
    const auto &kernel = *static_cast<const KernelRecord *>(func);
    const size_t granted =
        runtime().grantedSharedBytes.try_emplace(func, defaultSharedBytes).first->second;
    require(sharedMem <= granted,
            "{} is launched with {} bytes of shared memory, but was granted {}", nameOf(kernel),
            sharedMem, granted);
    streams().enqueue(stream, [grid = Grid(kernel, gridDim, blockDim, args, sharedMem)]() mutable {
      grid.run();
    });
  });
}
