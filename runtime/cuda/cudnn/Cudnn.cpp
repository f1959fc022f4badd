// Opens cuDNN, and builds and runs its plans.
#include "runtime/cuda/cudnn/Cudnn.h"

#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/cudnn/AttentionGraph.h"
#include "support/base/Error.h"
#include "support/base/Format.h"

#include <dlfcn.h>

/// The `dlopen` handle in which cuDNN's front end looks up every library function.
void *cudnn_frontend::cudnn_dlhandle; // NOLINT(readability-identifier-naming)

namespace gptc::cuda {
namespace {

namespace fe = cudnn_frontend;

void openLibrary() {
  // Prefer the library found at build time, then whichever the loader finds on this machine.
  for (const char *name : {GPTC_CUDNN_LIBRARY, "libcudnn.so.9"})
    if (!fe::cudnn_dlhandle)
      fe::cudnn_dlhandle = dlopen(name, RTLD_NOW);
  if (!fe::cudnn_dlhandle)
    throw RunError("libcudnn.so.9 was not found");
}

void checkCudnn(cudnnStatus_t status, const char *action) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw RunError(strFormat("it could not {}: {}", action, fe::detail::get_error_string(status)));
}

void checkCudnn(fe::error_t status, const char *action) {
  if (status.is_good())
    return;
  constexpr size_t shown = 300;
  const std::string message = status.get_message().substr(0, shown);
  throw RunError(strFormat("it could not {}: {}", action, message.substr(0, message.find('\n'))));
}

/// Returns the process-wide cuDNN handle, created on first use. It is never destroyed, because CUDA
/// may already have shut down at exit.
cudnnHandle_t sharedHandle() {
  static cudnnHandle_t handle = [] {
    openLibrary();
    cudnnHandle_t made = nullptr;
    checkCudnn(fe::detail::create_handle(&made), "start");
    return made;
  }();
  return handle;
}

class CudnnAttention final : public LibraryKernel {
public:
  CudnnAttention(CudaDevice &device, const AttentionShape &shape, int64_t sequences)
      : shape(shape), handle(sharedHandle()) {
    if (const char *fault = knownCudnnFault(shape, fe::detail::get_backend_version()))
      throw RunError(fault);
    checkCudnn(fe::detail::set_stream(handle, device.stream()), "take the stream");
    // Otherwise the front end would load a second CUDA runtime to query the architecture.
    graph.set_sm_version(device.sm());
    describeAttention(graph, shape, sequences);
    checkCudnn(graph.validate(), "accept the shape");
    checkCudnn(graph.build_operation_graph(handle), "build its graph");
    checkCudnn(graph.create_execution_plans({fe::HeurMode_t::A}), "find a plan");
    checkCudnn(graph.check_support(), "find a plan");
    checkCudnn(graph.build_plans(), "build a plan");
    checkCudnn(graph.get_workspace_size(workspace), "size its workspace");
  }

  int64_t workspaceBytes() const override { return workspace; }

  void run(const Call &call) override {
    const int inputs = shape.tensorInputs(), outputs = shape.backward ? 3 : 2;
    // Rebuild the map on each call, because some front-end versions insert their own short-lived
    // pointers into it.
    std::unordered_map<int64_t, void *> tensors;
    for (int i = 0; i < inputs + outputs; ++i)
      tensors[i + 1] = i < inputs ? const_cast<void *>(call.inputs[i]) : call.outputs[i - inputs];
    checkCudnn(graph.execute(handle, tensors, call.workspace), "run cuDNN's attention");
  }

  std::string describe() const override {
    const size_t version = fe::detail::get_backend_version();
    return strFormat("{} by cuDNN {}.{}.{}{}", shape.backward ? "backward" : "forward",
                     version / 10000, version / 100 % 100, version % 100,
                     shape.atomic ? ", with atomic sums" : "");
  }

private:
  AttentionShape shape;
  cudnnHandle_t handle;
  fe::graph::Graph graph;
  int64_t workspace = 0;
};

} // namespace

const char *knownCudnnFault(const AttentionShape &shape, size_t version) {
  // In this case the front end uploads the sequence lengths from a temporary vector, which a CUDA
  // graph would read after it is freed. The start-up trial could pass by luck, so refuse up front.
  if (shape.backward && shape.sequence % 128 != 0 && version <= 91500)
    return "up to version 9.15.0, its backward pass is unsafe in a graph unless 128 divides the "
           "sequence length";
  return nullptr;
}

std::unique_ptr<LibraryKernel> makeCudnnAttention(Device &device, const AttentionShape &shape,
                                                  int64_t sequences) {
  return std::make_unique<CudnnAttention>(CudaDevice::from(device), shape, sequences);
}

} // namespace gptc::cuda
