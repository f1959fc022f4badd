// Finds the GPU, and implements `Device` on the CUDA runtime.
#include "runtime/cuda/CudaDevice.h"

#include "runtime/cuda/MakeDevice.h"
#include "support/Error.h"

#include <limits>

namespace gptc::cuda {
namespace {

/// The fp32 units of one multiprocessor, or 0 for a generation that is not known here.
int floatUnits(int major, int minor) {
  if (major == 7 || (major == 8 && minor == 0))
    return 64;
  return major >= 8 && major <= 12 ? 128 : 0;
}

struct MemoryInfo {
  size_t free = 0, total = 0;
};

MemoryInfo memoryInfo() {
  MemoryInfo info;
  check(cudaMemGetInfo(&info.free, &info.total), "read the GPU's memory use");
  return info;
}

/// Why no GPU can be used, or nothing if one can.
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

std::unique_ptr<Device> makeDevice() {
  if (const std::string reason = whyNoGpu(); !reason.empty())
    throw RunError("no usable GPU: " + reason + "; set target.kind to cpu to train without one");
  check(cudaSetDevice(0), "open the GPU");
  return std::make_unique<CudaDevice>();
}

CudaDevice::CudaDevice()
    : computeStream(createOwned<decltype(computeStream)>(
          "create a stream", cudaStreamCreateWithFlags, cudaStreamNonBlocking)),
      blasHandle(createOwned<decltype(blasHandle)>("start cuBLASLt", cublasLtCreate)),
      uploads(stream()) {
  int ordinal = 0, kilohertz = 0;
  cudaDeviceProp gpu{};
  check(cudaGetDevice(&ordinal), "identify the GPU");
  check(cudaGetDeviceProperties(&gpu, ordinal), "read the GPU's properties");
  check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, ordinal), "read the GPU's clock");
  architecture = "sm_" + std::to_string(gpu.major * 10 + gpu.minor);
  description = gpu.name + (", " + architecture);
  peak = 2e3 * kilohertz * gpu.multiProcessorCount * floatUnits(gpu.major, gpu.minor);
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
  uploads.upload(destination, source, bytes);
}

void CudaDevice::download(void *destination, const void *source, int64_t bytes) {
  if (bytes > 0)
    check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDeviceToHost, stream()),
          "copy from the GPU");
  check(cudaStreamSynchronize(stream()), "finish the work queued on the GPU");
}

void CudaDevice::load(const void *entry, int sharedBytes) const {
  const cudaError_t status =
      cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, sharedBytes);
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion)
    throw RunError("this program holds no code that the GPU can run; compile it for " +
                   architecture);
  check(status, "load a kernel");
}

void CudaDevice::launch(const void *entry, LaunchShape shape, const void **arguments) const {
  // Narrowing the count could turn a grid that is too large into one that silently does too little.
  constexpr int64_t mostBlocks = std::numeric_limits<int32_t>::max();
  if (shape.blocks > mostBlocks)
    throw RunError("a kernel needs " + std::to_string(shape.blocks) + " blocks, but a grid holds " +
                   std::to_string(mostBlocks) + "; use a smaller micro-batch");
  check(cudaLaunchKernel(entry, dim3(shape.blocks), dim3(shape.threads),
                         const_cast<void **>(arguments), shape.sharedBytes, stream()),
        "launch a kernel");
}

} // namespace gptc::cuda
