// A task is a tile of the product, whose strips go to the epilogue one by one. Sums and reductions
// are cut where the shape alone decides, so the number of threads changes no bit.
#include "runtime/cpu/FusedMatmulKernel.h"

#include "runtime/cpu/CpuDevice.h"
#include "runtime/cpu/Elements.h"
#include "runtime/cpu/MatmulTiling.h"
#include "runtime/cpu/RowSums.h"
#include "runtime/cpu/Threads.h"

#include <algorithm>

namespace gptc::cpu {
namespace {

constexpr int64_t rowsPerRecord = CpuEpilogueWorkspace::rowsPerRecord;
static_assert(rowsPerRecord % gemmGranule == 0 &&
              CpuEpilogueWorkspace::narrowestTile <= gemmGranule);

class StripFinisher final : public TileEpilogue {
public:
  StripFinisher(EpilogueFunctions::Function function, const EpiloguePart &tile, const Call &call)
      : function(function), tile(tile), call(call) {}

  void finish(int64_t rowInTile, int rows) const override {
    EpiloguePart strip = tile;
    strip.firstRow += rowInTile;
    strip.endRow = strip.firstRow + rows;
    function(strip, call);
  }

private:
  EpilogueFunctions::Function function;
  const EpiloguePart &tile;
  const Call &call;
};

class FusedMatmul final : public Kernel {
public:
  FusedMatmul(Threads &threads, const MatmulShape &shape, const Gemm &gemm,
              const EpilogueFunctions &epilogue, std::span<const RowSum> rowSums)
      : threads(threads), ofPart(shape), gemm(gemm), epilogue(epilogue), sums(rowSums),
        scratch(shape, epilogue.shape.parts), layout(epilogue.shape, shape.m, sums.recordFloats()) {
    ofPart.n = epilogue.shape.columns;
    tiling = chooseTiling(ofPart,
                          {.rows = sums.recordFloats() > 0 ? rowsPerRecord : gemm.blockRows,
                           .columns = gemm.blockColumns,
                           .parts = epilogue.shape.parts,
                           .fixedWidth = epilogue.shape.reductions > 0},
                          threads.count());
  }

  void run(const Call &call) override {
    const auto floatsAt = [&](int64_t bytes) {
      return static_cast<float *>(advance(call.workspace, bytes));
    };
    EpiloguePart whole{.product = call.outputs[0],
                       .stride = ofPart.strideC,
                       .rows = ofPart.m,
                       .across = ceilDiv(ofPart.n, tiling.columns),
                       .misguessed = static_cast<int32_t *>(call.workspace),
                       .actuals = floatsAt(layout.actuals),
                       .partials = floatsAt(layout.partials),
                       .records = floatsAt(layout.records),
                       .recordFloats = sums.recordFloats()};
    Call own = call;
    own.inputs += 2 + ofPart.bias;
    ++own.outputs;

    runTiles(whole, call, own, floatsAt(layout.bytes));
    if (epilogue.checkGuesses) {
      *whole.misguessed = 0;
      runRecords(epilogue.checkGuesses, whole, own);
      whole.again = *whole.misguessed != 0;
      if (whole.again)
        runTiles(whole, call, own, floatsAt(layout.bytes));
    }
    if (epilogue.finishRows)
      runRecords(epilogue.finishRows, whole, own);
    sums.finish(threads, whole.records, ceilDiv(ofPart.m, rowsPerRecord),
                own.outputs + epilogue.outputs);
  }

  std::string describe() const override {
    return std::string(gemm.description) + ", with the epilogue fused";
  }

private:
  void runTiles(const EpiloguePart &whole, const Call &call, const Call &own, float *memory) {
    threads.forEach(tiling.count(ofPart), [&](int64_t index, int thread) {
      const MatmulTile tile = tiling.tile(ofPart, index);
      EpiloguePart part = whole;
      part.firstRow = tile.row;
      part.tile = tile.column / tile.columns;
      part.firstColumn = tile.column;
      part.endColumn = std::min(tile.column + tile.columns, ofPart.n);
      const StripFinisher finisher(epilogue.onTile, part, own);
      multiplyTile(gemm,
                   {ofPart, call.inputs[0], call.inputs[1], ofPart.bias ? call.inputs[2] : nullptr,
                    call.outputs[0], memory + thread * scratch.floats, scratch,
                    epilogue.shape.parts, ofPart.n, &finisher},
                   tile);
    });
  }

  void runRecords(EpilogueFunctions::Function function, const EpiloguePart &whole,
                  const Call &own) {
    threads.forEach(ceilDiv(whole.rows, rowsPerRecord), [&](int64_t record, int) {
      EpiloguePart part = whole;
      part.firstRow = record * rowsPerRecord;
      part.endRow = std::min(part.firstRow + rowsPerRecord, whole.rows);
      function(part, own);
    });
  }

  Threads &threads;
  MatmulShape ofPart; ///< With the columns of one of the product's parts.
  Gemm gemm;
  EpilogueFunctions epilogue;
  RowSums sums;
  GemmScratch scratch;
  CpuEpilogueWorkspace layout;
  MatmulTiling tiling{};
};

} // namespace

std::unique_ptr<Kernel> makeFusedMatmul(Device &device, const MatmulShape &shape, const Gemm &gemm,
                                        const EpilogueFunctions &epilogue,
                                        std::span<const RowSum> sums) {
  return std::make_unique<FusedMatmul>(threadsOf(device), shape, gemm, epilogue, sums);
}

} // namespace gptc::cpu
