// Under ZeRO stage 3, works through a large matrix some columns at a time. A shard is a run of
// rows, so gathering the same columns of every shard gives those columns of the whole:
//
//   y  = Σ x[:, j] · gather(W[:, j])ᵀ
//   dx = concat(dy · gather(W[:, j]))
//   dW's shard += concat(reduce_scatter(dyᵀ · x[:, j]))
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_TILEWEIGHTS
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Keeps each tile's rows 16-byte aligned.
constexpr int64_t columnMultiple = 8;

class Tiler {
public:
  Tiler(ModuleOp module, int64_t bytes)
      : symbols(module), bytes(bytes), builder(module.getContext()), b(builder, module.getLoc()) {}

  void rewrite(Operation *op) {
    builder.setInsertionPoint(op);
    builder.setOrigin(gpt::originOf(op));
    b.location = op->getLoc();
    if (auto linear = dyn_cast<gpt::LinearOp>(op))
      tileForward(linear);
    else if (auto matmul = dyn_cast<gpt::MatmulOp>(op); matmul && matmul.getTransposeLhs())
      tileWeightGradient(matmul);
    else if (matmul && !matmul.getTransposeRhs() && !matmul.getBias())
      tileInputGradient(matmul);
  }

  int64_t maxTilesMade = 0;

private:
  struct Matrix {
    gpt::StateOp shard;
    int64_t rows;
    SmallVector<int64_t> columns; ///< The width of each tile.
  };

  std::optional<Matrix> findMatrix(StringRef name) {
    auto whole = symbols.lookup<gpt::StateOp>(name);
    const RankedTensorType type = whole.getTensorType();
    if (!whole.getWhole() || !whole.getTransient() || type.getRank() != 2)
      return std::nullopt;
    const int64_t rows = type.getDimSize(0), columns = type.getDimSize(1);
    const int64_t widest =
        std::max(bytes / (rows * elementBytes(ElementType::F32)), ceilDiv(columns, maxTiles));
    const int64_t width = roundUp(ceilDiv(columns, ceilDiv(columns, widest)), columnMultiple);
    Matrix matrix{parameterOf(whole, symbols), rows, cutInto(columns, width)};
    // A partial gradient is not tiled, since the tensor ranks must sum it in one piece.
    if (matrix.columns.size() < 2 || matrix.shard.getPartialAxes() != Axes::None)
      return std::nullopt;
    maxTilesMade = std::max<int64_t>(maxTilesMade, std::ssize(matrix.columns));
    return matrix;
  }

  std::optional<Matrix> findMatrix(Value weight) {
    auto read = weight.getDefiningOp<gpt::ReadOp>();
    return read ? findMatrix(read.getState()) : std::nullopt;
  }

  int64_t paddedRows(Matrix &matrix) const {
    return matrix.shard.getTensorType().getDimSize(0) * matrix.shard.countShards();
  }

  /// Each tile is gathered while the one before it is used.
  void forEachTile(Matrix &matrix, function_ref<void(size_t, Value)> use) {
    const auto shards = b.make<gpt::ReadOp>(matrix.shard).split(1, matrix.columns);
    const auto gather = [&](size_t tile) -> Value {
      if (tile == shards.size())
        return nullptr;
      return b
          .collective(gpt::CollectiveKind::AllGather, matrix.shard.getShardAxes(), shards[tile],
                      {paddedRows(matrix), matrix.columns[tile]})
          .takeFirst(matrix.rows);
    };
    Value next = gather(0);
    for (size_t tile = 0; tile < shards.size(); ++tile)
      use(tile, std::exchange(next, gather(tile + 1)));
  }

  SmallVector<gpt::Expr, 3> splitColumns(Value tensor, const Matrix &matrix) {
    return b(tensor).split(gpt::typeOf(tensor).getRank() - 1, matrix.columns);
  }

  void tileForward(gpt::LinearOp op) {
    std::optional<Matrix> matrix = findMatrix(op.getWeight());
    if (!matrix)
      return;
    const auto inputs = splitColumns(op.getInput(), *matrix);
    Value sum = op.getBias();
    forEachTile(*matrix, [&](size_t tile, Value weights) {
      const gpt::Expr product =
          b.make<gpt::MatmulOp>(gpt::inF32(op), inputs[tile], weights, Value(),
                                /*transpose_lhs=*/false, /*transpose_rhs=*/true);
      sum = sum ? product + b(sum) : product;
    });
    op.replaceAllUsesWith(Value(b(sum).convert(gpt::typeOf(op).getElementType())));
  }

  void tileInputGradient(gpt::MatmulOp op) {
    std::optional<Matrix> matrix = findMatrix(op.getRhs());
    if (!matrix)
      return;
    SmallVector<Value> pieces;
    forEachTile(*matrix, [&](size_t tile, Value weights) {
      pieces.push_back(b.make<gpt::MatmulOp>(gpt::withColumns(op, matrix->columns[tile]),
                                             op.getLhs(), weights, Value()));
    });
    op.replaceAllUsesWith(Value(b.concat(pieces, gpt::typeOf(op).getRank() - 1)));
  }

  void tileWeightGradient(gpt::MatmulOp op) {
    auto into = op->hasOneUse() ? dyn_cast<gpt::AccumulateOp>(*op->user_begin()) : nullptr;
    std::optional<Matrix> matrix = into ? findMatrix(into.getState()) : std::nullopt;
    if (!matrix)
      return;
    SmallVector<Value> pieces;
    for (const gpt::Expr input : splitColumns(op.getRhs(), *matrix)) {
      const int64_t columns = gpt::shapeOf(input).back();
      const gpt::Expr tile = b.make<gpt::MatmulOp>(gpt::withColumns(op, columns), op.getLhs(),
                                                   input, Value(), /*transpose_lhs=*/true);
      // Copy the previous tile's sum. That waits for its reduce-scatter, and so frees that tile.
      const gpt::Expr sum = b.collective(
          gpt::CollectiveKind::ReduceScatter, matrix->shard.getShardAxes(),
          tile.padTo(paddedRows(*matrix)), {matrix->shard.getTensorType().getDimSize(0), columns});
      if (!pieces.empty())
        pieces.back() = b.make<gpt::BroadcastOp>(pieces.back().getType(), pieces.back());
      pieces.push_back(sum);
    }
    const gpt::Expr sums = b.concat(pieces, 1);
    b.create<gpt::WriteOp>(matrix->shard.getSymName(), b.make<gpt::ReadOp>(matrix->shard) + sums);
    into.erase();
  }

  const SymbolTable symbols;
  const int64_t bytes;
  gpt::OriginBuilder builder;
  gpt::ExprBuilder b;
};

struct TileWeights : impl::TileWeightsBase<TileWeights> {
  using Base::Base;

  void runOnOperation() override {
    Tiler tiler(getOperation(), bytes);
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      for (Operation &op : entry.getOps())
        tiler.rewrite(&op);
      eraseDeadOps(entry.front());
    }
    if (tiler.maxTilesMade)
      getOperation().emitRemark() << "large matrices are gathered in up to " << tiler.maxTilesMade
                                  << " tiles of columns";
  }
};

} // namespace
} // namespace gptc
