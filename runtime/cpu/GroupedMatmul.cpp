// Tiles the rows as for one dense GEMM, then splits each tile at the boundaries between experts.
// Every tile then has the same amount of work, however the rows are shared among the experts.
#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Groups.h"
#include "runtime/cpu/MatmulKernel.h"
#include "runtime/cpu/MatmulTiling.h"
#include "runtime/cpu/Threads.h"
#include "support/contract/CpuWorkspace.h"

#include <algorithm>
#include <cassert>

namespace gptc::cpu {
namespace {

using Form = GroupedMatmulShape::Form;

class GroupedMatmul final : public Kernel {
public:
  GroupedMatmul(Threads &threads, const GroupedMatmulShape &shape, GemmFunction multiply)
      : threads(threads), shape(shape), multiply(multiply), groups(shape.experts) {
    assert(shape.type == ElementType::F32);
  }

  void run(const Call &call) override {
    groups.locate(static_cast<const int32_t *>(call.inputs[2]), call.rows);
    const MatmulShape dense = shape.product(call.rows);
    // Cache the tiling: with many threads, `chooseTiling` is too slow to repeat for every launch.
    if (call.rows != tiledRows)
      tiling = chooseTiling(dense, threads.count());
    tiledRows = call.rows;

    threads.forEach(tiling.count(dense) * shape.experts, [&](int64_t task, int thread) {
      float *scratch = static_cast<float *>(call.workspace) + thread * gemmScratchFloats(dense);
      const MatmulTile tile = tiling.tile(dense, task / shape.experts);
      if (shape.form == Form::WeightGradient)
        multiplyOverRows(call, scratch, task % shape.experts, tile);
      else
        multiplyRows(call, scratch, task % shape.experts, tile);
    });
  }

  std::string describe() const override { return std::string(gemmDescription) + ", by expert"; }

private:
  /// Computes the rows of the tile that belong to `expert`.
  void multiplyRows(const Call &call, float *scratch, int64_t expert, MatmulTile tile) const {
    const int64_t end = std::min(tile.row + tile.rows, groups.end(expert));
    tile.row = std::max(tile.row, groups.first(expert));
    tile.rows = end - tile.row;
    if (tile.rows <= 0)
      return;
    multiplyTile(multiply,
                 {shape.product(call.rows), input(call, 0),
                  input(call, 1) + expert * shape.outputs * shape.inputs,
                  shape.bias ? input(call, 3) + expert * shape.outputs : nullptr,
                  static_cast<float *>(call.outputs[0]), scratch},
                 tile);
  }

  /// Computes one tile of the expert's weight gradient, summing over the expert's rows.
  void multiplyOverRows(const Call &call, float *scratch, int64_t expert, MatmulTile tile) const {
    const int64_t rows = groups.end(expert) - groups.first(expert);
    // An empty expert's first row may lie past the end of the operands, so use row 0.
    const int64_t first = rows > 0 ? groups.first(expert) : 0;
    multiplyTile(multiply,
                 {shape.product(rows), input(call, 0) + first * shape.strideY,
                  input(call, 1) + first * shape.strideX, nullptr,
                  static_cast<float *>(call.outputs[0]) + expert * shape.outputs * shape.inputs,
                  scratch},
                 tile);
  }

  static const float *input(const Call &call, int index) {
    return static_cast<const float *>(call.inputs[index]);
  }

  Threads &threads;
  GroupedMatmulShape shape;
  GemmFunction multiply;
  Groups groups;
  MatmulTiling tiling{};
  int64_t tiledRows = -1;
};

} // namespace

std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape,
                                          GemmFunction multiply) {
  return std::make_unique<GroupedMatmul>(threadsOf(device), shape, multiply);
}

} // namespace gptc::cpu
