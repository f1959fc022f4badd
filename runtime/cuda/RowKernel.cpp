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
  RowKernel(CudaDevice &device, const RowKernelInfo &info, std::span<const RowSum> sums)
      : device(device), info(info), sums(sums.begin(), sums.end()),
        recordFloats(recordFloatsOf(sums)) {
    const auto room =
        static_cast<int>(device.properties().sharedMemPerBlockOptin) - info.sharedBytes;
    sharedSteps = std::min(info.held.all - info.held.inRegisters, room / info.held.bytesEach);
    sharedBytes = info.sharedBytes + sharedSteps * info.held.bytesEach;
    device.load(info.entry, sharedBytes);
    device.load(info.addParts.address, addPartsSharedBytes);
  }

  void run(const Call &call) override {
    const Rows rows{call.rows, static_cast<float *>(call.workspace), recordFloats, sharedSteps};
    std::vector<const void *> arguments{&rows};
    void *const *totals = bindParameters(info.parameters, call, arguments);
    const int blocks = blocksFor(call.rows);
    device.launch(info.entry, {blocks, info.blockThreads, sharedBytes}, arguments.data());
    addRecords(device, info.addParts, sums, rows.records, blocks, totals);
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
  int64_t recordFloats;
  int sharedSteps = 0, sharedBytes = 0;
};

} // namespace

std::unique_ptr<Kernel> createRowKernel(Device &device, const RowKernelInfo &info,
                                        std::span<const RowSum> sums) {
  return std::make_unique<RowKernel>(CudaDevice::from(device), info, sums);
}

void *const *bindParameters(std::span<const ParameterKind> parameters, const Call &call,
                            std::vector<const void *> &addresses) {
  const void *const *input = call.inputs;
  void *const *output = call.outputs;
  const uint32_t *immediate = call.immediates;
  for (const ParameterKind kind : parameters) {
    if (kind == ParameterKind::Input)
      addresses.push_back(static_cast<const void *>(input++));
    else if (kind == ParameterKind::Output)
      addresses.push_back(static_cast<const void *>(output++));
    else
      addresses.push_back(immediate++);
  }
  return output;
}

void addRecords(const CudaDevice &device, KernelEntry<AddPartsArguments> addParts,
                std::span<const RowSum> sums, const float *records, int parts,
                void *const *outputs) {
  const int64_t recordFloats = recordFloatsOf(sums);
  for (const RowSum &sum : sums) {
    device.launch(addParts,
                  {ceilDiv(sum.columns, AddPartsArguments::side), AddPartsArguments::threads,
                   addPartsSharedBytes},
                  {records, recordFloats, parts, sum, static_cast<float *>(*outputs++)});
    records += partialFloats(sum.columns);
  }
}

} // namespace gptc::cuda
