// Picks the tile size of a grouped GEMM, and launches enough blocks for any distribution of rows
// among the experts.
#include "runtime/cuda/GroupedMatmul.h"

#include "runtime/cuda/CudaDevice.h"

#include <algorithm>
#include <set>

namespace gptc::cuda {
namespace {

using Form = GroupedMatmulShape::Form;

/// About one block per SM of a large GPU.
constexpr int64_t enoughBlocks = 128;

class GroupedMatmul final : public Kernel {
public:
  GroupedMatmul(CudaDevice &device, const GroupedMatmulShape &shape,
                const GroupedMatmulEntries &entries)
      : device(device), shape(shape), entries(entries), adder(device, entries.addPieces) {}

  void prepare(const Call &call) override {
    const GroupedMatmulEntry &tiles = choose(call);
    device.load(tiles.entry.address, tiles.sharedBytes);
    if (&tiles != &entries.plain)
      paths.insert("grouped tiles of " + std::to_string(tiles.side) + " on tensor cores");
    else
      paths.insert("plain grouped tiles without tensor cores, which is slow, because " +
                   (entries.tensorCores.empty() ? entries.whyNoTensorCores
                                                : "rows are not multiples of 16 aligned bytes"));
  }

  void run(const Call &call) override {
    const GroupedMatmulEntry &tiles = choose(call);
    const auto arguments = GroupedMatmulArguments::of(shape, call, tiles.side);
    device.launch(tiles.entry, {maxBlocks(call.rows, tiles.side), tiles.threads, tiles.sharedBytes},
                  arguments);
    adder.run(arguments, call.rows);
  }

  std::string describe() const override {
    std::string words;
    for (const std::string &path : paths)
      words += (words.empty() ? "" : "; ") + path;
    return words + entries.remark;
  }

private:
  const GroupedMatmulEntry &choose(const Call &call) const {
    if (!isAlignedForTensorCores(shape, call) || entries.tensorCores.empty())
      return entries.plain;
    for (const GroupedMatmulEntry &tiles : entries.tensorCores)
      if (keepsGpuBusy(call.rows, tiles.side))
        return tiles;
    return entries.tensorCores.back();
  }

  /// Whether tiles of this size give enough blocks and are more than half full, assuming that the
  /// rows are spread evenly over the experts.
  bool keepsGpuBusy(int64_t rows, int side) const {
    const int64_t height =
        shape.form == Form::WeightGradient ? shape.outputs : ceilDiv(rows, shape.experts);
    return 2 * std::min(height, width()) > side &&
           shape.experts * ceilDiv(height, side) * across(side) >= enoughBlocks;
  }

  int64_t maxBlocks(int64_t rows, int side) const {
    if (shape.form == Form::WeightGradient)
      return (shape.experts + CudaRowPieces(shape, rows).later) * ceilDiv(shape.outputs, side) *
             across(side);
    // At worst, each expert's last tile has a single row.
    return (rows + std::min(shape.experts, rows) * (side - 1)) / side * across(side);
  }

  int64_t width() const { return shape.form == Form::Forward ? shape.outputs : shape.inputs; }
  int64_t across(int side) const { return ceilDiv(width(), side); }

  CudaDevice &device;
  GroupedMatmulShape shape;
  GroupedMatmulEntries entries;
  PieceAdder adder;
  std::set<std::string> paths;
};

} // namespace

GroupedMatmulArguments GroupedMatmulArguments::of(const GroupedMatmulShape &shape, const Call &call,
                                                  int side) {
  return {shape,
          static_cast<int>(ceilDiv(shape.product(call.rows).n, side)),
          static_cast<int>(ceilDiv(shape.outputs, side)),
          call.inputs[0],
          call.inputs[1],
          shape.bias ? call.inputs[3] : nullptr,
          static_cast<const int32_t *>(call.inputs[2]),
          call.outputs[0],
          static_cast<int>(CudaRowPieces(shape, call.rows).length),
          static_cast<float *>(call.workspace)};
}

PieceAdder::PieceAdder(CudaDevice &device, KernelEntry<GroupedMatmulArguments> entry)
    : device(device), entry(entry) {
  if (entry.address)
    device.load(entry.address, 0);
}

void PieceAdder::run(const GroupedMatmulArguments &arguments, int64_t rows) const {
  // Usually no expert is crowded and every block exits at once, so the grid is one wave at most.
  constexpr int64_t mostBlocks = 1024;
  const GroupedMatmulShape &shape = arguments.shape;
  if (CudaRowPieces(shape, rows).later > 0)
    device.launch(
        entry, {std::min(mostBlocks, ceilDiv(shape.outputs * shape.inputs, threads)), threads, 0},
        arguments);
}

bool isAlignedForTensorCores(const GroupedMatmulShape &shape, const Call &call) {
  return (shape.outputs | shape.inputs | shape.strideX | shape.strideY) % 8 == 0 &&
         isAligned16(call.inputs[0]) && isAligned16(call.inputs[1]) && isAligned16(call.outputs[0]);
}

std::unique_ptr<Kernel> createGroupedMatmul(Device &device, const GroupedMatmulShape &shape,
                                            const GroupedMatmulEntries &entries) {
  return std::make_unique<GroupedMatmul>(CudaDevice::from(device), shape, entries);
}

} // namespace gptc::cuda
