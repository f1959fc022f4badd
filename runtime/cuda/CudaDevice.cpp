// Finds the GPU, and implements `Device` on the CUDA runtime.
#include "runtime/cuda/CudaDevice.h"

#include "runtime/core/Communicator.h"
#include "runtime/cuda/CudaOffloader.h"
#include "runtime/cuda/OpenGpu.h"
#include "runtime/cuda/Placement.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/Devices.h"

#include <limits>

// Some packagings of the toolkit leave this header out.
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#define GPTC_NVTX
#endif

namespace gptc::cuda {
namespace {

Limits limitsOf(const cudaDeviceProp &gpu, int ordinal) {
  if (const GpuInfo *known = findGpu(gpu.name))
    return known->limits;
  const auto hertz = [&](cudaDeviceAttr clock) {
    int kilohertz = 0;
    check(cudaDeviceGetAttribute(&kilohertz, clock, ordinal), "read the GPU's clock");
    return 1e3 * kilohertz;
  };
  const int sm = gpu.major * 10 + gpu.minor;
  const int floatUnits = sm <= 80 ? 64 : gpu.major <= 12 ? 128 : 0;
  const double fp32 = 2 * hertz(cudaDevAttrClockRate) * gpu.multiProcessorCount * floatUnits;
  // Apart from sm_70 and sm_80, tensor-core throughput varies between GPU models of the same
  // architecture, so it is left as 0 (unknown).
  const double half = fp32 * (sm == 70 ? 8 : sm == 80 ? 16 : 0);
  return {fp32, sm == 70 ? fp32 : half / 2, half,
          2 * hertz(cudaDevAttrMemoryClockRate) * gpu.memoryBusWidth / 8};
}

class Graph final : public Recording {
public:
  // Without `UseNodePriority`, the graph's collectives would lose their stream's priority.
  Graph(cudaGraph_t graph, cudaStream_t stream)
      : stream(stream),
        executable(createOwned<decltype(executable)>("build a CUDA graph",
                                                     cudaGraphInstantiateWithFlags, graph,
                                                     cudaGraphInstantiateFlagUseNodePriority)) {}

  void replay() override { check(cudaGraphLaunch(executable.get(), stream), "launch a graph"); }

private:
  cudaStream_t stream;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
};

class Events final : public Timeline {
public:
  Events(int64_t marks, const CudaDevice &device) : device(device), events(marks) {
    for (Event &event : events)
      event = makeEvent(cudaEventDefault);
  }

  void mark(int64_t number) override {
    check(cudaEventRecord(events[number].get(), device.stream()), "record an event");
  }
  double seconds(int64_t number) override {
    float milliseconds = 0;
    device.waiter.await(events[number].get());
    check(cudaEventElapsedTime(&milliseconds, events[0].get(), events[number].get()),
          "time the GPU");
    return milliseconds / 1e3;
  }

private:
  const CudaDevice &device;
  std::vector<Event> events;
};

struct MemoryInfo {
  size_t free = 0, total = 0;
};

MemoryInfo memoryInfo() {
  MemoryInfo info;
  check(cudaMemGetInfo(&info.free, &info.total), "read the GPU's memory use");
  return info;
}

/// Returns the reason why no GPU is usable, or an empty string if a GPU is usable.
std::string whyNoGpu() {
  int count = 0, driver = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0)
    return {};
  if (status == cudaSuccess || status == cudaErrorNoDevice)
    return "the driver sees none";
  if (cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0)
    return "no NVIDIA driver is installed";
  if (status == cudaErrorInsufficientDriver)
    return "the driver supports CUDA " + std::to_string(driver / 1000) +
           ", but this program needs " + std::to_string(CUDART_VERSION / 1000);
  return cudaGetErrorString(status);
}

} // namespace

std::unique_ptr<Device> openGpu(int localRank, TrialKernels trialKernels) {
  if (const std::string reason = whyNoGpu(); !reason.empty())
    throw RunError("no usable GPU: " + reason + "; set target.kind to cpu to train without one");
  check(cudaSetDevice(chooseGpu(localRank, countVisibleGpus())), "open the GPU");
  return std::make_unique<CudaDevice>(trialKernels);
}

CudaDevice::CudaDevice(TrialKernels trialKernels)
    : trialKernels(trialKernels),
      computeStream(createOwned<decltype(computeStream)>(
          "create a stream", cudaStreamCreateWithFlags, cudaStreamNonBlocking)),
      blasHandle(createOwned<decltype(blasHandle)>("start cuBLASLt", cublasLtCreate)),
      uploads(stream(), waiter) {
  for (auto &mark : backlogMarks)
    mark = makeEvent();
  int ordinal = 0;
  check(cudaGetDevice(&ordinal), "identify the GPU");
  check(cudaGetDeviceProperties(&gpu, ordinal), "read the GPU's properties");
  description = strFormat("{}, sm_{}", gpu.name, sm());
  rates = limitsOf(gpu, ordinal);
}

CudaDevice::~CudaDevice() { cudaStreamSynchronize(stream()); }

int64_t CudaDevice::freeBytes() const { return static_cast<int64_t>(memoryInfo().free); }

int64_t CudaDevice::usedBytes() const {
  const MemoryInfo info = memoryInfo();
  return static_cast<int64_t>(info.total - info.free);
}

void *CudaDevice::allocate(int64_t bytes) {
  const std::string action = "allocate " + std::to_string(bytes) + " bytes on the GPU, which has " +
                             std::to_string(freeBytes()) + " free";
  allocations.push_back(createOwned<Owned<void *, cudaFree>>(action.c_str(), cudaMalloc, bytes));
  return allocations.back().get();
}

void CudaDevice::upload(void *destination, const void *source, int64_t bytes) {
  // CUDA would capture the copy, and each replay would upload whatever the ring held by then.
  if (recording)
    throw RunError("cannot upload during a graph's capture");
  uploads.upload(destination, source, bytes);
}

void CudaDevice::limitBacklog() {
  std::swap(backlogMarks[0], backlogMarks[1]);
  check(cudaEventRecord(backlogMarks[0].get(), stream()), "record an event");
  waiter.await(backlogMarks[1].get());
}

void CudaDevice::download(void *destination, const void *source, int64_t bytes) {
  // A copy to pageable memory blocks inside CUDA, where the waiter cannot poll for failed peers. So
  // drain the stream through the waiter first.
  if (waiter.checkPeers)
    finish();
  if (bytes > 0)
    check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDeviceToHost, stream()),
          "copy from the GPU");
  finish();
}

void CudaDevice::finish() const { waiter.await(stream()); }

std::unique_ptr<Offloader> CudaDevice::makeOffloader() {
  return std::make_unique<CudaOffloader>(*this);
}

bool CudaDevice::beginRecording() {
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal), "capture a CUDA graph");
  recording = true;
  return true;
}

std::unique_ptr<Recording> CudaDevice::endRecording() {
  recording = false;
  // A capture that failed halfway leaves side-stream launches unjoined. Join them, or the next
  // run's launch numbers would continue from them.
  const auto join = [](auto *queues) {
    try {
      if (queues)
        queues->finish();
    } catch (const RunError &) { // NOLINT(bugprone-empty-catch): ending the capture reports it.
    }
  };
  join(communicator);
  join(offloader);
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream(), &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  check(status, "capture a CUDA graph");
  return std::make_unique<Graph>(captured, stream());
}

std::unique_ptr<Timeline> CudaDevice::makeTimeline(int64_t marks) {
  return std::make_unique<Events>(marks, *this);
}

#ifdef GPTC_NVTX
void CudaDevice::beginRange(const char *name) { nvtxRangePushA(name); }
void CudaDevice::endRange() { nvtxRangePop(); }
#else
void CudaDevice::beginRange(const char *) {}
void CudaDevice::endRange() {}
#endif

void CudaDevice::load(const void *entry, int sharedBytes) const {
  const cudaError_t status =
      cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, sharedBytes);
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion)
    throw RunError(
        strFormat("this program holds no code that the GPU can run; compile it for sm_{}", sm()));
  check(status, "load a kernel");
}

void CudaDevice::launch(const void *entry, LaunchShape shape, const void **arguments) const {
  // `dim3` would truncate an oversized block count, and the kernel would silently skip work.
  constexpr int64_t maxBlocks = std::numeric_limits<int32_t>::max();
  if (shape.blocks > maxBlocks)
    throw RunError("a kernel needs " + std::to_string(shape.blocks) + " blocks, but a grid holds " +
                   std::to_string(maxBlocks) + "; use a smaller micro-batch");
  check(cudaLaunchKernel(entry, dim3(shape.blocks), dim3(shape.threads),
                         const_cast<void **>(arguments), shape.sharedBytes, stream()),
        "launch a kernel");
}

} // namespace gptc::cuda
