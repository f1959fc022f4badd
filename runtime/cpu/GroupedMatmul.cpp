// Takes the tiles of the dense product with the same rows, and cuts each where the expert changes.
// Every tile is then the same work however the rows are shared among the experts.
#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Experts.h"
#include "runtime/cpu/Groups.h"
#include "runtime/cpu/MatmulTile.h"
#include "runtime/cpu/MatmulTiling.h"
#include "runtime/cpu/Threads.h"

#include <algorithm>

namespace gptc::cpu {
namespace {

using Form = GroupedMatmulShape::Form;

/// The product that one expert would have, with this many rows.
MatmulShape productOf(const GroupedMatmulShape &shape, int64_t rows) {
  if (shape.form == Form::Forward)
    return {rows,          shape.outputs, shape.inputs,  false,      true,
            shape.strideX, shape.inputs,  shape.strideY, shape.bias, false};
  if (shape.form == Form::InputGradient)
    return {rows,          shape.inputs, shape.outputs, false, false,
            shape.strideY, shape.inputs, shape.strideX, false, false};
  return {shape.outputs, shape.inputs,  rows,         true,  false,
          shape.strideY, shape.strideX, shape.inputs, false, shape.accumulate};
}

class GroupedMatmul final : public Kernel {
public:
  GroupedMatmul(Threads &threads, const GroupedMatmulShape &shape)
      : threads(threads), shape(shape), groups(shape.experts) {
    assert(shape.type == ElementType::F32);
  }

  void run(const Call &call) override {
    groups.locate(static_cast<const int32_t *>(call.inputs[2]), call.rows);
    const MatmulShape dense = productOf(shape, call.rows);
    // With many threads the search is too slow to repeat for every launch.
    if (call.rows != tiledRows)
      tiling = chooseTiling(dense, threads.count());
    tiledRows = call.rows;

    TileMultiplier multiplier;
    threads.forEach(tiling.count(dense) * shape.experts, [&](int64_t task, int) {
      const MatmulTile tile = tiling.tile(dense, task / shape.experts);
      if (shape.form == Form::WeightGradient)
        multiplyOverRows(multiplier, call, task % shape.experts, tile);
      else
        multiplyRows(multiplier, call, task % shape.experts, tile);
    });
    multiplier.check(dense);
  }

  std::string describe() const override { return TileMultiplier::describe() + ", by expert"; }

private:
  /// Makes those of the tile's rows that are the expert's.
  void multiplyRows(TileMultiplier &multiplier, const Call &call, int64_t expert,
                    MatmulTile tile) const {
    const int64_t end = std::min(tile.row + tile.rows, groups.end(expert));
    tile.row = std::max(tile.row, groups.first(expert));
    tile.rows = end - tile.row;
    if (tile.rows <= 0)
      return;
    multiplier.multiply(productOf(shape, call.rows),
                        {input(call, 0), input(call, 1) + expert * shape.outputs * shape.inputs,
                         shape.bias ? input(call, 3) + expert * shape.outputs : nullptr,
                         static_cast<float *>(call.outputs[0])},
                        tile);
  }

  /// Makes the tile of the expert's matrix.
  void multiplyOverRows(TileMultiplier &multiplier, const Call &call, int64_t expert,
                        MatmulTile tile) const {
    const int64_t rows = groups.end(expert) - groups.first(expert);
    const int64_t first = rows > 0 ? groups.first(expert) : 0; // Or it may be past the operands.
    multiplier.multiply(
        productOf(shape, rows),
        {input(call, 0) + first * shape.strideY, input(call, 1) + first * shape.strideX, nullptr,
         static_cast<float *>(call.outputs[0]) + expert * shape.outputs * shape.inputs},
        tile);
  }

  static const float *input(const Call &call, int index) {
    return static_cast<const float *>(call.inputs[index]);
  }

  Threads &threads;
  GroupedMatmulShape shape;
  Groups groups;
  MatmulTiling tiling{};
  int64_t tiledRows = -1;
};

} // namespace

std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape) {
  return std::make_unique<GroupedMatmul>(threadsOf(device), shape);
}

} // namespace gptc::cpu
