// Tiles the rows as for one dense GEMM, then splits each tile at the boundaries between experts.
// Every tile then has the same amount of work, however the rows are shared among the experts.
#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Elements.h"
#include "runtime/cpu/Groups.h"
#include "runtime/cpu/MatmulKernel.h"
#include "runtime/cpu/MatmulTiling.h"
#include "runtime/cpu/Threads.h"

#include <algorithm>

namespace gptc::cpu {
namespace {

using Form = GroupedMatmulShape::Form;

class GroupedMatmul final : public Kernel {
public:
  GroupedMatmul(Threads &threads, const GroupedMatmulShape &shape, const Gemm &gemm)
      : threads(threads), shape(shape), gemm(gemm), groups(shape.experts) {}

  void run(const Call &call) override {
    groups.locate(static_cast<const int32_t *>(call.inputs[2]), call.rows);
    const MatmulShape dense = shape.product(call.rows);
    const GemmScratch layout(dense);
    const auto taskOn = [&](int thread) {
      return GemmTask{
          dense,           call.inputs[0],
          call.inputs[1],  shape.bias ? call.inputs[3] : nullptr,
          call.outputs[0], static_cast<float *>(call.workspace) + thread * layout.floats,
          layout};
    };
    // As in generation, an expert has at most one row on average, which would not repay packing.
    if (shape.form == Form::Forward && call.rows <= shape.experts) {
      for (int64_t expert = 0; expert < shape.experts; ++expert)
        for (int64_t row = groups.first(expert); row < groups.end(expert); ++row)
          multiplyRow(threads, gemm, withWeightsOf(expert, taskOn(0)), row);
      return;
    }

    // Cache the tiling: with many threads, `chooseTiling` is too slow to repeat for every launch.
    if (call.rows != tiledRows)
      tiling = chooseTiling(dense, {gemm.blockRows, gemm.blockColumns}, threads.count());
    tiledRows = call.rows;

    threads.forEach(tiling.count(dense) * shape.experts, [&](int64_t task, int thread) {
      const GemmTask whole = taskOn(thread);
      const MatmulTile tile = tiling.tile(dense, task / shape.experts);
      if (shape.form == Form::WeightGradient)
        multiplyOverRows(whole, task % shape.experts, tile);
      else
        multiplyRows(whole, task % shape.experts, tile);
    });
  }

  std::string describe() const override { return std::string(gemm.description) + ", by expert"; }

private:
  GemmTask withWeightsOf(int64_t expert, GemmTask task) const {
    task.b = advance(task.b, expert * shape.outputs * shape.inputs, shape.type);
    if (shape.bias)
      task.bias = advance(task.bias, expert * shape.outputs, shape.type);
    return task;
  }

  /// Computes the rows of the tile that belong to `expert`.
  void multiplyRows(const GemmTask &task, int64_t expert, MatmulTile tile) const {
    const int64_t end = std::min(tile.row + tile.rows, groups.end(expert));
    tile.row = std::max(tile.row, groups.first(expert));
    tile.rows = end - tile.row;
    if (tile.rows > 0)
      multiplyTile(gemm, withWeightsOf(expert, task), tile);
  }

  /// Computes one tile of the expert's weight gradient, summing over the expert's rows.
  void multiplyOverRows(GemmTask task, int64_t expert, MatmulTile tile) const {
    const int64_t rows = groups.end(expert) - groups.first(expert);
    // An empty expert's first row may lie past the end of the operands, so use row 0.
    const int64_t first = rows > 0 ? groups.first(expert) : 0;
    task.shape = shape.product(rows);
    task.a = advance(task.a, first * shape.strideY, shape.type);
    task.b = advance(task.b, first * shape.strideX, shape.type);
    task.c = advance(task.c, expert * shape.outputs * shape.inputs, ElementType::F32);
    multiplyTile(gemm, task, tile);
  }

  Threads &threads;
  GroupedMatmulShape shape;
  Gemm gemm;
  Groups groups;
  MatmulTiling tiling{};
  int64_t tiledRows = -1;
};

} // namespace

std::unique_ptr<Kernel> makeGroupedMatmul(Device &device, const GroupedMatmulShape &shape,
                                          const Gemm &gemm) {
  return std::make_unique<GroupedMatmul>(threadsOf(device), shape, gemm);
}

} // namespace gptc::cpu
