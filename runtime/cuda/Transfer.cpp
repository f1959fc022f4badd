// Wraps a batch of host-device copies as a `Kernel`, so that the executor runs it like any other.
#include "runtime/cuda/Transfer.h"

#include "runtime/cuda/CudaOffloader.h"

namespace gptc::cuda {
namespace {

class TransferKernel final : public Kernel {
public:
  TransferKernel(CudaOffloader &offloader, OffloadQueue queue)
      : offloader(offloader), queue(queue) {}

  void run(const Call &call) override {
    const bool toHost = queue == OffloadQueue::ToHost;
    offloader.start(queue, [&](cudaStream_t stream) {
      for (int64_t i = 0; i < call.rows; ++i)
        check(cudaMemcpyAsync(call.outputs[i], call.inputs[i], call.wideImmediate(i),
                              toHost ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice, stream),
              toHost ? "copy from the GPU" : "copy to the GPU");
    });
  }

  std::string describe() const override { return "pinned memory, a stream each way"; }

private:
  CudaOffloader &offloader;
  OffloadQueue queue;
};

} // namespace

std::unique_ptr<Kernel> makeTransfer(Device &device, OffloadQueue queue) {
  return std::make_unique<TransferKernel>(CudaOffloader::of(device), queue);
}

} // namespace gptc::cuda
