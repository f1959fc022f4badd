// Runs a CPU kernel as a CUDA host function. CUDA's callback thread leads the CPU thread pool.
#include "runtime/cuda/HostKernel.h"

#include "runtime/cpu/Threads.h"
#include "runtime/cuda/CudaOffloader.h"
#include "support/base/Format.h"
#include "support/system/Binding.h"

#include <map>

namespace gptc::cuda {
namespace {

class HostKernel final : public Kernel {
public:
  HostKernel(CudaOffloader &offloader, cpu::RowFunction function, std::span<const RowSum> sums)
      : offloader(offloader), threads(coresOfThisRank()),
        rows(cpu::makeRowKernel(threads, function, sums)) {}

  void prepare(const Call &call) override { tasks[call.outputs] = {rows.get(), call}; }

  void run(const Call &call) override {
    offloader.start(OffloadQueue::Host, [&](cudaStream_t stream) {
      check(cudaLaunchHostFunc(stream, runTask, &tasks.at(call.outputs)), "launch a host kernel");
    });
  }

  std::string describe() const override {
    return strFormat("{} on {}", rows->describe(), formatCount(threads.count(), "thread"));
  }

private:
  struct Task {
    Kernel *kernel;
    Call call;
  };

  static void runTask(void *erased) {
    const Task &task = *static_cast<const Task *>(erased);
    task.kernel->run(task.call);
  }

  CudaOffloader &offloader;
  cpu::Threads threads;
  std::unique_ptr<Kernel> rows;
  /// A CUDA graph keeps the task's address, so each launch has its own task, keyed by the address
  /// of its `Call::outputs` array.
  std::map<void *const *, Task> tasks;
};

} // namespace

std::unique_ptr<Kernel> createHostKernel(Device &device, cpu::RowFunction function,
                                         std::span<const RowSum> sums) {
  return std::make_unique<HostKernel>(CudaOffloader::of(device), function, sums);
}

} // namespace gptc::cuda
