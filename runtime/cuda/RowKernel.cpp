// Launches generated kernels.
#include "runtime/cuda/RowKernel.h"

#include "runtime/cuda/CudaDevice.h"
#include "support/base/Format.h"

#include <algorithm>
#include <vector>

namespace gptc::cuda {
namespace {

// Teams (the threads that share a row) use a grid-stride loop over the rows, so any number of
// blocks covers them. Neither block limit depends on the GPU, so the summation order does not
// either.
constexpr int64_t maxBlocks = 1 << 20;
// Enough to fill a large GPU. Each further block would add a record of partial sums.
constexpr int64_t maxBlocksWithSums = 1024;

constexpr int addPartsSharedBytes = AddPartsArguments::threads * sizeof(float);

class RowKernel final : public Kernel {
public:
  RowKernel(CudaDevice &device, const RowKernelInfo &info, std::initializer_list<RowSum> sums)
      : device(device), info(info), sums(sums), arguments(1 + info.parameters.size()) {
    for (const RowSum &sum : sums)
      recordFloats += partialFloats(sum.columns);
    const auto room =
        static_cast<int>(device.properties().sharedMemPerBlockOptin) - info.sharedBytes;
    sharedSteps = std::min(info.held.all - info.held.inRegisters, room / info.held.bytesEach);
    sharedBytes = info.sharedBytes + sharedSteps * info.held.bytesEach;
    device.load(info.entry, sharedBytes);
    device.load(info.addParts.address, addPartsSharedBytes);
  }

  void run(const Call &call) override {
    const Rows rows{call.rows, static_cast<float *>(call.workspace), recordFloats, sharedSteps};
    const void *const *input = call.inputs;
    void *const *output = call.outputs;
    const uint32_t *immediate = call.immediates;
    auto argument = arguments.begin();
    *argument++ = &rows;
    for (const ParameterKind kind : info.parameters) {
      if (kind == ParameterKind::Input)
        *argument++ = static_cast<const void *>(input++);
      else if (kind == ParameterKind::Output)
        *argument++ = static_cast<const void *>(output++);
      else
        *argument++ = immediate++;
    }
    const int blocks = blocksFor(call.rows);
    device.launch(info.entry, {blocks, info.blockThreads, sharedBytes}, arguments.data());

    const float *records = rows.records;
    for (const RowSum &sum : sums) {
      device.launch(info.addParts,
                    {ceilDiv(sum.columns, AddPartsArguments::side), AddPartsArguments::threads,
                     addPartsSharedBytes},
                    {records, recordFloats, blocks, sum, static_cast<float *>(*output++)});
      records += partialFloats(sum.columns);
    }
  }

  std::string describe() const override {
    const std::string text = "CUDA C++, fp32 arithmetic";
    const int again = info.held.all - info.held.inRegisters - sharedSteps;
    if (again > 0)
      return strFormat(
          "{}, reading about {}% of each row again, since shared memory is too small to hold it",
          text, 100 * again / info.held.all);
    return info.held.all ? text + ", holding each row on the chip" : text;
  }

private:
  int blocksFor(int64_t rows) const {
    const int64_t limit =
        sums.empty() ? maxBlocks
                     : std::min(maxBlocksWithSums, sumParts(Backend::Cuda, rows, info.columns));
    return static_cast<int>(std::min(limit, ceilDiv(rows, info.teamsPerBlock)));
  }

  CudaDevice &device;
  RowKernelInfo info;
  std::vector<RowSum> sums;
  int64_t recordFloats = 0;
  int sharedSteps = 0, sharedBytes = 0;
  std::vector<const void *> arguments;
};

} // namespace

std::unique_ptr<Kernel> createRowKernel(Device &device, const RowKernelInfo &info,
                                        std::initializer_list<RowSum> sums) {
  return std::make_unique<RowKernel>(CudaDevice::from(device), info, sums);
}

} // namespace gptc::cuda
