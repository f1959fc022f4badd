// Launches the passes of a scatter.
#include "runtime/cuda/Scatter.h"

#include "runtime/cuda/CudaDevice.h"
#include "support/contract/CudaWorkspace.h"

#include <utility>

namespace gptc::cuda {
namespace {

constexpr int sortSharedBytes = sortThreads * sizeof(SortKey);

class Scatter final : public Kernel {
public:
  Scatter(CudaDevice &device, const ScatterShape &shape, const ScatterEntries &entries)
      : device(device), shape(shape), entries(entries) {
    device.load(entries.sortBlocks.address, sortSharedBytes);
    device.load(entries.mergeLists.address);
    for (const ScatterEntries::Sums &sums : {entries.narrow, entries.wide}) {
      device.load(sums.addRuns.address);
      device.load(sums.addCarries.address);
    }
  }

  void run(const Call &call) override {
    const CudaScatterWorkspace layout(shape, call.rows);
    auto *workspace = static_cast<char *>(call.workspace);
    auto *keys = reinterpret_cast<SortKey *>(workspace);
    auto *spareKeys = reinterpret_cast<SortKey *>(workspace + layout.spareKeysOffset);

    const int64_t sortBlocks = ceilDiv(call.rows, sortThreads);
    device.launch(entries.sortBlocks, {sortBlocks, sortThreads, sortSharedBytes},
                  static_cast<const int32_t *>(call.inputs[0]), keys, call.rows);
    for (int64_t length = sortThreads; length < call.rows; length *= 2) {
      device.launch(entries.mergeLists, {sortBlocks, sortThreads}, keys, spareKeys, call.rows,
                    length);
      std::swap(keys, spareKeys);
    }

    const bool aligned = (shape.columns | shape.strideValues) % entries.wide.lanes == 0 &&
                         isAligned16(call.inputs[1]) && isAligned16(call.outputs[0]);
    const ScatterEntries::Sums &sums = aligned ? entries.wide : entries.narrow;
    const ScatterArguments arguments{
        shape,
        call.rows,
        static_cast<int>(ceilDiv(shape.columns, scatterThreads * sums.lanes)),
        keys,
        call.inputs[1],
        reinterpret_cast<float *>(workspace + layout.carriesOffset),
        static_cast<float *>(call.outputs[0]),
        shape.split ? static_cast<const int32_t *>(call.inputs[2]) : nullptr};
    const LaunchShape grid{layout.pieces * arguments.columnBlocks, scatterThreads};
    device.launch(sums.addRuns, grid, arguments);
    device.launch(sums.addCarries, grid, arguments);
  }

  std::string describe() const override { return "sorted by id, without atomics"; }

private:
  CudaDevice &device;
  ScatterShape shape;
  ScatterEntries entries;
};

} // namespace

std::unique_ptr<Kernel> createScatter(Device &device, const ScatterShape &shape,
                                      const ScatterEntries &entries) {
  return std::make_unique<Scatter>(CudaDevice::from(device), shape, entries);
}

} // namespace gptc::cuda
