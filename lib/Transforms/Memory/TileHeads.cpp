// Runs attention and the projections before it on a group of heads at a time, as if the groups were
// tensor ranks that took turns:
//
//   o = attention(rotary(x · Wᵀ))   =>   o = concat(attention(rotary(x · W0ᵀ)), ...)
//
// Backward, a tile redoes its projections, so no query, key or value ever exists whole.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Sharding/Forms.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/Manifest.h"

#include <set>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_TILEHEADS
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// The projections that make attention's queries, keys and values. Empty if anything else does.
llvm::SetVector<gpt::LinearOp> findProjections(gpt::AttentionOp attention) {
  llvm::SetVector<Operation *> sources;
  for (const Value operand : attention->getOperands().take_front(3))
    sources.insert(operand.getDefiningOp());
  llvm::SetVector<gpt::LinearOp> projections;
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next];
    if (!op || gpt::originOf(op).getLayer() != gpt::originOf(attention).getLayer() ||
        isa<gpt::ReadOp>(op))
      continue;
    if (auto linear = dyn_cast<gpt::LinearOp>(op))
      projections.insert(linear);
    else if (isFusionBarrier(op))
      return {};
    else
      for (const Value operand : op->getOperands())
        sources.insert(operand.getDefiningOp());
  }
  return projections;
}

/// One attention, its projections and the ops between them, in both directions.
class HeadRegion {
public:
  HeadRegion(gpt::AttentionOp attention, int64_t tiles)
      : attention(attention), shares(Axes::None, tiles, {}) {}

  /// Follows the split of the heads from `projections` on. Returns false if some op needs all
  /// heads.
  bool grow(ArrayRef<gpt::LinearOp> projections) {
    std::set<Operation *, bool (*)(Operation *, Operation *)> pending(
        projections.begin(), projections.end(),
        [](Operation *one, Operation *other) { return one->isBeforeInBlock(other); });
    while (!pending.empty()) {
      Operation *op = pending.extract(pending.begin()).value();
      const std::optional<Form> form = llvm::is_contained(projections, op)
                                           ? formOfProjection(cast<gpt::LinearOp>(op))
                                           : formOf(op);
      if (!form)
        return false;
      forms[op] = *form;
      for (auto [result, sharding] : llvm::zip_equal(op->getResults(), form->results)) {
        if (op == attention || sharding.kind != Sharding::Split ||
            gpt::typeOf(result).getRank() < 3)
          continue;
        inner[result] = sharding;
        pending.insert(result.user_begin(), result.user_end());
      }
    }
    return forms.contains(attention);
  }

  /// Returns false, and changes nothing, if the tiles cannot run in one stretch.
  bool tile() {
    const SmallVector<Operation *> parts[] = {opsOf(/*backward=*/true), opsOf(false)};
    const auto isWhole = [&](Value value) { return !inner.contains(value); };
    for (const ArrayRef<Operation *> part : parts)
      if (failed(findFollowers(part, isWhole)))
        return false;
    for (const ArrayRef<Operation *> part : parts) {
      if (part.empty())
        continue;
      moveAfter(*findFollowers(part, isWhole), part.back());
      build(part);
    }
    for (Operation *op : llvm::reverse(llvm::make_first_range(forms)))
      op->erase();
    return true;
  }

private:
  std::optional<Form> formOfProjection(gpt::LinearOp op) const {
    const int64_t last = op.getType().getRank() - 1, outputs = gpt::shapeOf(op).back();
    SmallVector<int64_t> pieces = findPieces(op, last);
    if (pieces.empty())
      pieces = {outputs};
    const gpt::SplitAttr rows =
        shares.rescale(gpt::SplitAttr::get(op.getContext(), 0, pieces), 0, outputs);
    if (!rows || inner.contains(op.getInput()))
      return std::nullopt;
    Form form{SmallVector<Sharding>(op->getNumOperands(), Sharding(rows)),
              {Sharding(shares.rescale(rows, last, outputs))}};
    form.operands.front() = Sharding::Whole;
    return form;
  }

  std::optional<Form> formOf(Operation *op) const {
    const SmallVector<Sharding> held =
        llvm::map_to_vector(op->getOperands(), [&](Value each) { return inner.lookup(each); });
    Form form = chooseForm(op, held, shares);
    for (auto [has, needs] : llvm::zip_equal(held, form.operands))
      if (has != Sharding::Whole && has != needs)
        return std::nullopt;
    // A tile knows neither which heads it has, nor whether it is the one to add a bias.
    if (op->hasTrait<gpt::Positional>() || !isPure(op) ||
        (isa<gpt::AttentionOp>(op) && op != attention) ||
        (isa<gpt::LinearOp, gpt::RouterOp>(op) && form.results.front() == Sharding::Partial))
      return std::nullopt;
    return form;
  }

  /// The ops of one direction whose results leave the region, and the inner ops that they need.
  SmallVector<Operation *> opsOf(bool backward) const {
    SmallVector<Operation *> leaving;
    for (Operation *op : llvm::make_first_range(forms))
      if (isBackward(op) == backward &&
          llvm::any_of(op->getResults(), [&](Value each) { return !inner.contains(each); }))
        leaving.push_back(op);
    return withSources(leaving, [&](Value value) { return inner.contains(value); });
  }

  void build(ArrayRef<Operation *> part) {
    gpt::OriginBuilder builder(attention.getContext());
    builder.setInsertionPoint(part.back());
    gpt::ExprBuilder b(builder, attention.getLoc());
    const gpt::OriginAttr origin = gpt::originOf(part.back());
    DenseMap<std::pair<Value, Attribute>, SmallVector<Value>> inputs;
    llvm::MapVector<Value, SmallVector<gpt::Expr>> outputs;
    for (int64_t tile = 0; tile < shares.ranks; ++tile) {
      DenseMap<Value, Value> local;
      for (Operation *op : part) {
        builder.setOrigin(origin.getPhase(), gpt::originOf(op).getName(), origin.getLayer());
        const Form &form = forms[op];
        SmallVector<Value> operands;
        for (auto [whole, sharding] : llvm::zip_equal(op->getOperands(), form.operands)) {
          if (inner.contains(whole) || sharding == Sharding::Whole) {
            operands.push_back(local.lookup_or(whole, whole));
            continue;
          }
          SmallVector<Value> &pieces = inputs[{whole, sharding.split}];
          if (pieces.empty())
            pieces = shares.partsOf(b(whole), sharding.split);
          operands.push_back(pieces[tile]);
        }
        Operation *copy = builder.clone(*op);
        copy->setOperands(operands);
        builder.setInsertionPoint(copy);
        takePartOfHeads(copy, b.constant(static_cast<double>(tile)), shares.ranks);
        builder.setInsertionPointAfter(copy);
        for (auto [whole, piece, sharding] :
             llvm::zip_equal(op->getResults(), copy->getResults(), form.results)) {
          piece.setType(shares.localType(whole, sharding));
          if (inner.contains(whole))
            local[whole] = piece;
          else if (tile == 0 || sharding != Sharding::Partial)
            outputs[whole].push_back(b(piece));
          else
            outputs[whole][0] = b.make<gpt::AddOp>(piece.getType(), piece, outputs[whole][0]);
        }
      }
    }
    for (auto &[whole, pieces] : outputs) {
      const Sharding sharding =
          forms[whole.getDefiningOp()].results[cast<OpResult>(whole).getResultNumber()];
      whole.replaceAllUsesWith(sharding.split ? shares.wholeOf(pieces, sharding.split) : pieces[0]);
    }
  }

  gpt::AttentionOp attention;
  const ShardBuilder shares;
  DenseMap<Value, Sharding> inner;
  llvm::MapVector<Operation *, Form> forms; ///< In the block's order.
};

struct TileHeads : impl::TileHeadsBase<TileHeads> {
  using Base::Base;

  /// Returns the number of tiles, or 0.
  int64_t tile(gpt::AttentionOp attention) const {
    const llvm::SetVector<gpt::LinearOp> projections = findProjections(attention);
    int64_t largest = 0, tiles = 1;
    for (const gpt::LinearOp projection : projections)
      largest = std::max(largest, bytesOf(projection->getResult(0)));
    // The context ranks still have to share each tile's heads.
    const int64_t keyHeads = gpt::shapeOf(attention.getKey())[2];
    const int64_t heads = gpt::shapeOf(attention.getQuery())[2];
    for (int64_t more = 2; more <= std::min(keyHeads, maxTiles) && largest > tiles * bytes; ++more)
      if (keyHeads % more == 0 && heads / more % gpt::meshOf(attention).context == 0)
        tiles = more;
    HeadRegion region(attention, tiles);
    return tiles > 1 && gpt::originOf(attention).getLayer() >= 0 &&
                   region.grow(projections.getArrayRef()) && region.tile()
               ? tiles
               : 0;
  }

  void runOnOperation() override {
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      int64_t tiles = 0;
      for (const gpt::AttentionOp attention : llvm::to_vector(entry.getOps<gpt::AttentionOp>()))
        tiles = std::max(tiles, tile(attention));
      if (tiles)
        eraseDeadOps(entry.front());
      if (tiles && entry.getSymName() == entries::micro)
        entry.emitRemark() << "attention runs in " << tiles
                           << " groups of heads, whose projections are redone backward";
    }
  }
};

} // namespace
} // namespace gptc
