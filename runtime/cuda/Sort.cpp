// Launches the passes of a sort.
#include "runtime/cuda/Sort.h"

#include "runtime/cuda/CudaDevice.h"
#include "support/contract/CudaWorkspace.h"

#include <cassert>

namespace gptc::cuda {
namespace {

class Sort final : public Kernel {
public:
  Sort(CudaDevice &device, const SortShape &shape, const SortEntries &entries)
      : device(device), shape(shape), entries(entries) {
    assert(shape.experts <= maxExperts);
    for (const auto &entry : {entries.rankChoices, entries.scanTallies, entries.placeChoices})
      device.load(entry.address, SortArguments::sharedBytes);
  }

  void run(const Call &call) override {
    const SortArguments arguments{static_cast<int>(shape.experts),
                                  static_cast<int>(shape.choices),
                                  static_cast<int>(call.rows),
                                  static_cast<int>(ceilDiv(call.rows, cudaSortPiece)),
                                  static_cast<const int32_t *>(call.inputs[0]),
                                  static_cast<RowOrder *>(call.outputs[0]),
                                  static_cast<int32_t *>(call.outputs[1]),
                                  static_cast<int32_t *>(call.workspace),
                                  shape.dropsLast ? static_cast<int>(shape.experts) - 1 : -1};
    const auto launch = [&](KernelEntry<SortArguments> entry, int blocks) {
      device.launch(entry, {blocks, SortArguments::threads, SortArguments::sharedBytes}, arguments);
    };
    launch(entries.rankChoices, arguments.pieces);
    launch(entries.scanTallies, arguments.experts);
    launch(entries.placeChoices, arguments.pieces);
  }

  std::string describe() const override { return "counting sort, without atomics"; }

private:
  CudaDevice &device;
  SortShape shape;
  SortEntries entries;
};

} // namespace

std::unique_ptr<Kernel> createSort(Device &device, const SortShape &shape,
                                   const SortEntries &entries) {
  return std::make_unique<Sort>(CudaDevice::from(device), shape, entries);
}

} // namespace gptc::cuda
