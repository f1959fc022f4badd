// Stores quantized matrices as packed rows, and expands one just before each product:
//
//   y = linear(x, read @W)   =>   y = linear(x, dequantize(read @W))
//
// A large matrix is expanded in tiles along its product's columns, so no partial sum is rounded.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/Nf4.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_PACKWEIGHTS
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Each tile of tokens expands the matrix again, so more tiles would multiply the launches.
constexpr int64_t maxWeightTiles = 4;

/// Rewrites one product's use of a packed matrix.
class Expansion {
public:
  Expansion(gpt::StateOp state, OpOperand &use)
      : state(state), use(use), product(use.getOwner()), matrix(gpt::typeOf(use.get())),
        builder(state.getContext()), b(builder, product->getLoc()) {
    builder.setInsertionPoint(product);
  }

  /// Returns the number of tiles.
  int64_t run(int64_t tileBytes) {
    auto linear = dyn_cast<gpt::LinearOp>(product);
    auto gradient = dyn_cast<gpt::MatmulOp>(product);
    const int64_t tiles =
        tileBytes ? std::min(ceilDiv(bytesOf(use.get()), tileBytes), maxWeightTiles) : 1;
    if (tiles == 1 || (!linear && (!gradient || gradient.getBias()))) {
      use.set(expand(read(), 0, matrix.getDimSize(1)));
      return 1;
    }
    // Tiles of this many columns keep every row of the product aligned.
    constexpr int64_t columnMultiple = 64;
    const int64_t columns = gpt::shapeOf(product->getResult(0)).back();
    const auto sizes = cutInto(columns, roundUp(ceilDiv(columns, tiles), columnMultiple));
    const int64_t last = gpt::typeOf(product->getResult(0)).getRank() - 1;
    gpt::AddOp sum = findEarlyAddition();
    builder.setOrigin(gpt::originOf(product));
    const auto addends = sum ? b(sum.getRhs()).split(last, sizes) : SmallVector<gpt::Expr, 3>();
    SmallVector<Value> pieces = linear ? tileRows(linear, sizes) : tileColumns(sizes);
    for (auto [piece, addend] : llvm::zip(pieces, addends))
      piece = b.make<gpt::AddOp>(piece.getType(), piece, addend);
    (sum ? sum : product)->replaceAllUsesWith(ValueRange(b.concat(pieces, last)));
    if (sum)
      sum.erase();
    product->erase();
    return std::ssize(sizes);
  }

private:
  /// The product's only user, if it adds a tensor that exists already, such as an adapter's result.
  /// Each tile's GEMM can then add its own part.
  gpt::AddOp findEarlyAddition() const {
    auto sum = product->hasOneUse() ? dyn_cast<gpt::AddOp>(*product->user_begin()) : nullptr;
    return sum && sum.getRhs().getDefiningOp()->isBeforeInBlock(product) &&
                   sum.getLhs().getType() == sum.getType() &&
                   sum.getRhs().getType() == sum.getType()
               ? sum
               : nullptr;
  }

  gpt::Expr read() {
    builder.setOrigin(gpt::originOf(product));
    return b.make<gpt::ReadOp>(state);
  }

  Value expand(Value rows, int64_t first, int64_t columns) {
    const gpt::OriginAttr origin = gpt::originOf(product);
    builder.setOrigin(origin.getPhase(), "dequantize", origin.getLayer());
    const Value weights =
        b.make<gpt::DequantizeOp>(matrix.clone({gpt::shapeOf(rows).front(), columns}),
                                  *state.getQuantized(), rows, *state.getPacks(), first);
    builder.setOrigin(origin);
    return weights;
  }

  /// A copy of the product that makes `columns` columns from a tile of weights.
  Operation *productOf(Value tile, int64_t columns) {
    Operation *copy = builder.clone(*product);
    copy->setOperand(use.getOperandNumber(), tile);
    copy->getResult(0).setType(gpt::withColumns(copy->getResult(0), columns));
    return copy;
  }

  SmallVector<Value> tileRows(gpt::LinearOp linear, ArrayRef<int64_t> sizes) {
    const auto rows = read().split(0, sizes);
    SmallVector<gpt::Expr, 3> biases;
    if (linear.getBias())
      biases = b(linear.getBias()).split(0, sizes);
    SmallVector<Value> pieces;
    for (auto [tile, size] : llvm::enumerate(sizes)) {
      auto copy = cast<gpt::LinearOp>(productOf(expand(rows[tile], 0, matrix.getDimSize(1)), size));
      if (!biases.empty())
        copy.getBiasMutable().assign(biases[tile]);
      pieces.push_back(copy);
    }
    return pieces;
  }

  SmallVector<Value> tileColumns(ArrayRef<int64_t> sizes) {
    const Value rows = read();
    SmallVector<Value> pieces;
    int64_t first = 0;
    for (const int64_t size : sizes)
      pieces.push_back(
          productOf(expand(rows, std::exchange(first, first + size), size), size)->getResult(0));
    return pieces;
  }

  gpt::StateOp state;
  OpOperand &use;
  Operation *product;
  RankedTensorType matrix;
  gpt::OriginBuilder builder;
  gpt::ExprBuilder b;
};

struct PackWeights : impl::PackWeightsBase<PackWeights> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    DenseMap<StringRef, gpt::StateOp> packed;
    for (auto state : module.getOps<gpt::StateOp>()) {
      if (!state.getQuantized() || state.getPacks())
        continue;
      const ArrayRef<int64_t> shape = state.getTensorType().getShape();
      state.setPacks(shape[1]);
      const Nf4Row row{static_cast<int>(shape[1]),
                       state.getQuantized() == gpt::Quantization::DoubleNf4};
      state.setType(RankedTensorType::get({shape[0], row.words()}, Builder(module).getI32Type()));
      packed[state.getSymName()] = state;
    }
    int64_t tiles = 1;
    for (auto entry : module.getOps<func::FuncOp>()) {
      for (gpt::ReadOp read : llvm::to_vector(entry.getOps<gpt::ReadOp>())) {
        const gpt::StateOp state = packed.lookup(read.getState());
        if (!state)
          continue;
        while (!read->use_empty())
          tiles = std::max(tiles, Expansion(state, *read->use_begin()).run(tileBytes));
        read.erase();
      }
    }
    if (tiles > 1)
      module.emitRemark() << "NF4 matrices are expanded in up to " << tiles << " tiles";
  }
};

} // namespace
} // namespace gptc
