// Runs an MLP on some tokens at a time, so that its wide tensors never exist whole:
//
//   y = linear(gelu(linear(x)))   =>   y = concat(linear(gelu(linear(x0))), ...)
//
// Backward, a tile redoes its forward part, and adds its share to the weights' gradients.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"
#include "mlir/IR/IRMapping.h"
#include "support/contract/Manifest.h"

#include <map>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_TILETOKENS
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Some GEMMs, and the token-by-token ops between them, in both directions.
class TileRegion {
public:
  explicit TileRegion(gpt::LinearOp seed)
      : tokens(gpt::shapeOf(seed).drop_back()), layer(gpt::originOf(seed).getLayer()) {
    inner.insert(seed);
  }

  /// Grows the region along its inner tensors. Returns false if an op that cannot be tiled produces
  /// or uses an inner tensor.
  bool grow() {
    for (size_t next = 0; next < inner.size();) { // `inner` grows during the loop.
      const Value value = inner[next++];
      if (!add(value.getDefiningOp()) ||
          !llvm::all_of(value.getUsers(), [&](Operation *user) { return add(user); }))
        return false;
    }
    return true;
  }

  int64_t largestBytes() const { return *llvm::max_element(llvm::map_to_vector(inner, bytesOf)); }

  /// The ops of the forward or backward part, in order: the ops whose results leave the region, and
  /// the inner ops that they depend on.
  SmallVector<Operation *> opsOf(bool backward) const {
    SmallVector<Operation *> leaving;
    for (Operation *op : ops)
      if (isBackward(op) == backward && !inner.contains(op->getResult(0)))
        leaving.push_back(op);
    return withSources(leaving, [&](Value value) { return inner.contains(value); });
  }

  /// The tiles of `part` take the position of its last op, and these ops must follow them.
  FailureOr<SmallVector<Operation *>> followersOf(ArrayRef<Operation *> part) const {
    return findFollowers(part, [&](Value each) { return !inner.contains(each) && !isSum(each); });
  }

  ArrayRef<Operation *> allOps() const { return ops.getArrayRef(); }

  void tile(ArrayRef<Operation *> part, int64_t tiles) const {
    moveAfter(*followersOf(part), part.back());
    gpt::OriginBuilder builder(part.back()->getContext());
    builder.setInsertionPoint(part.back());
    gpt::ExprBuilder b(builder, part.back()->getLoc());
    const gpt::Phase phase = gpt::originOf(part.back()).getPhase();
    const int64_t rows = ShapedType::getNumElements(tokens);
    const SmallVector<int64_t> sizes = cutInto(rows, ceilDiv(rows, tiles));

    DenseMap<Value, SmallVector<gpt::Expr, 3>> inputs;
    llvm::MapVector<Value, SmallVector<Value>> outputs;
    for (auto [index, size] : llvm::enumerate(sizes)) {
      IRMapping local;
      for (Operation *op : part) {
        builder.setOrigin(phase, gpt::originOf(op).getName(), layer);
        Operation *copy = builder.clone(*op, local);
        builder.setInsertionPoint(copy);
        for (OpOperand &use : op->getOpOperands()) {
          const Value whole = use.get();
          if (inner.contains(whole) || !hasTokens(use))
            continue;
          if (!inputs.contains(whole))
            inputs[whole] = b(whole).reshape({rows, gpt::shapeOf(whole).back()}).split(0, sizes);
          copy->setOperand(use.getOperandNumber(), inputs[whole][index]);
        }
        builder.setInsertionPointAfter(copy);
        if (isa<gpt::SplitOp, gpt::ConcatOp>(op))
          copy->setAttr("dimension", builder.getI64IntegerAttr(1));
        if (auto dropout = dyn_cast<gpt::DropoutOp>(copy))
          startMaskAt(dropout, static_cast<int64_t>(index) * sizes.front());
        for (auto [whole, piece] : llvm::zip(op->getResults(), copy->getResults())) {
          if (isSum(whole)) {
            for (Operation *user : whole.getUsers())
              b.create<gpt::AccumulateOp>(cast<gpt::AccumulateOp>(user).getState(), piece);
            continue;
          }
          piece.setType(gpt::typeOf(whole).clone({size, gpt::shapeOf(whole).back()}));
          if (!inner.contains(whole))
            outputs[whole].push_back(piece);
        }
      }
    }
    for (auto &[whole, pieces] : outputs)
      whole.replaceAllUsesWith(b.concat(pieces, 0).reshape(gpt::shapeOf(whole)));
  }

  /// Erases the original accumulations, which leaves the original ops without users.
  void dropSums() const {
    for (Operation *op : ops)
      for (const Value result : op->getResults())
        if (isSum(result))
          for (Operation *user : llvm::make_early_inc_range(result.getUsers()))
            user->erase();
  }

private:
  /// Makes a tile's dropout draw its own rows of the whole mask.
  void startMaskAt(gpt::DropoutOp dropout, int64_t row) const {
    gpt::RandomSliceAttr whole = dropout.getRandomSliceAttr();
    if (!whole)
      whole = gpt::RandomSliceAttr::get(
          dropout.getContext(), ShapedType::getNumElements(tokens.drop_front()), 0, 0, 0, 0, 1);
    dropout.setRandomSliceAttr(gpt::RandomSliceAttr::get(
        dropout.getContext(), whole.getSampleRows(), whole.getRow() + row, whole.getRankRows(),
        whole.getColumn(), whole.getRankColumns(), whole.getSampleParts()));
  }

  static bool isGemm(Operation *op) { return isa<gpt::LinearOp, gpt::MatmulOp>(op); }
  static bool sumsTokens(Operation *op) {
    auto matmul = dyn_cast<gpt::MatmulOp>(op);
    return matmul && matmul.getTransposeLhs();
  }
  bool hasTokens(Value value) const {
    return gpt::typeOf(value).getRank() > 1 && gpt::shapeOf(value).drop_back() == tokens;
  }
  /// A weight may happen to have as many rows as there are tokens, so use a GEMM's operand
  /// position.
  bool hasTokens(OpOperand &use) const {
    Operation *op = use.getOwner();
    return isGemm(op) ? use.getOperandNumber() < (sumsTokens(op) ? 2U : 1U) : hasTokens(use.get());
  }
  bool isSum(Value result) const {
    return sumsTokens(result.getDefiningOp()) || !hasTokens(result);
  }

  bool worksTokenByToken(Operation *op) const {
    if (isa<gpt::SplitOp, gpt::ConcatOp>(op))
      return op->getAttrOfType<IntegerAttr>("dimension").getInt() == std::ssize(tokens);
    // Of the ops that depend on a token's position, only dropout is told where its tile starts.
    if (!isa<gpt::HasDimensionRule>(op) || isFusionBarrier(op) || !isPure(op) ||
        (op->hasTrait<gpt::Positional>() && !isa<gpt::DropoutOp>(op)) ||
        isa<gpt::EmbeddingOp, gpt::BalanceLossOp>(op))
      return false;
    return llvm::all_of(llvm::concat<Value>(op->getOperands(), op->getResults()), [&](Value each) {
      return hasTokens(each) || gpt::typeOf(each).getRank() <= 1;
    });
  }

  bool add(Operation *op) {
    if (!op || gpt::originOf(op).getLayer() != layer || !(isGemm(op) || worksTokenByToken(op)))
      return false;
    if (!ops.insert(op))
      return true;
    for (const Value result : op->getResults())
      if (isSum(result) && !isOnlyAccumulated(result))
        return false;
    if (isGemm(op))
      return hasTokens(op->getOperand(0));
    for (const Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
      if (hasTokens(tensor))
        inner.insert(tensor);
    return true;
  }

  ArrayRef<int64_t> tokens;
  int64_t layer;
  llvm::SetVector<Value> inner;
  llvm::SetVector<Operation *> ops;
};

struct TileTokens : impl::TileTokensBase<TileTokens> {
  using Base::Base;

  /// Returns the number of tiles, or 0. Adds the ops that the tiles replace to `replaced`.
  int64_t tile(gpt::LinearOp seed, DenseSet<Operation *> &replaced) const {
    TileRegion region(seed);
    if (gpt::originOf(seed).getLayer() < 0 || isBackward(seed) || !region.grow())
      return 0;
    const int64_t tiles = std::min(
        {ceilDiv(region.largestBytes(), bytes), maxTiles, gpt::rowsOf(gpt::shapeOf(seed))});
    const SmallVector<Operation *> forward = region.opsOf(false), backward = region.opsOf(true);
    if (tiles < 2 || forward.empty() || failed(region.followersOf(forward)) ||
        failed(region.followersOf(backward)))
      return 0;
    if (!backward.empty())
      region.tile(backward, tiles);
    region.tile(forward, tiles);
    region.dropSums();
    replaced.insert_range(region.allOps());
    return tiles;
  }

  void runOnOperation() override {
    if (bytes < 1) {
      getOperation().emitError("a tile must have at least one byte");
      return signalPassFailure();
    }
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      int64_t tiles = 0;
      // A GEMM is tiled once, so the widest results choose first.
      std::multimap<int64_t, gpt::LinearOp, std::greater<>> seeds;
      for (auto linear : entry.getOps<gpt::LinearOp>())
        seeds.emplace(bytesOf(linear), linear);
      DenseSet<Operation *> replaced;
      for (const gpt::LinearOp seed : llvm::make_second_range(seeds))
        if (!seed->use_empty() && !replaced.contains(seed))
          tiles = std::max(tiles, tile(seed, replaced));
      if (!tiles)
        continue;
      eraseDeadOps(entry.front());
      if (entry.getSymName() == entries::micro)
        entry.emitRemark() << "MLPs run in " << tiles
                           << " tiles of tokens, and are redone backward";
    }
  }
};

} // namespace
} // namespace gptc
