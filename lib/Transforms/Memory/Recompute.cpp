// Recomputes forward ops in the backward pass, to free the activations that would be saved for it.
//
//   h = linear(x)  ...  dh = gelu_grad(h, dg)   =>   h = linear(x)  ...  h' = linear(x)
//                                                                        dh = gelu_grad(h', dg)
//
// The pass runs after tensor parallelism, so it counts one rank's bytes and sees the collectives
// that recomputing an op would repeat.
#include "gptc/Transforms/Passes.h"

#include "LayerWork.h"
#include "mlir/IR/IRMapping.h"
#include "support/base/Format.h"

#include <cmath>
#include <map>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_RECOMPUTE
#include "gptc/Transforms/Passes.h.inc"

namespace {

using Ops = llvm::SetVector<Operation *>;

/// Which results of the layers' forward ops stay in memory.
class SavedActivations {
public:
  explicit SavedActivations(Block &block) {
    for (Operation &op : block)
      for (const Value operand : op.getOperands())
        if (const Value root = rootOf(operand);
            !runsLater(&op) && isLayerWork(root) &&
            forwardLayerOf(root.getDefiningOp()) != forwardLayerOf(&op))
          handedOn.insert(root.getDefiningOp());
    DenseSet<Value> seen;
    for (Operation &op : block)
      for (const Value operand : op.getOperands())
        if (const Value root = rootOf(operand); runsLater(&op) && isLayerWork(root) &&
                                                !handedOn.contains(root.getDefiningOp()) &&
                                                seen.insert(root).second)
          saved[root.getDefiningOp()] += bytesOf(root);
  }

  /// Adds to `sources` the ops that must be recomputed to get `value` in the backward pass, except
  /// the ops for which `known` is true.
  void findSources(Value value, function_ref<bool(Operation *)> known, Ops &sources) const {
    const Value root = rootOf(value);
    if (!isLayerWork(root) || handedOn.contains(root.getDefiningOp()) ||
        (saved.contains(root.getDefiningOp()) && !dropped.contains(root.getDefiningOp())))
      return;
    findSources(value.getDefiningOp(), known, sources);
  }

  void findSources(Operation *op, function_ref<bool(Operation *)> known, Ops &sources) const {
    if (!isBackward(op) && !known(op) && sources.insert(op))
      for (const Value operand : op->getOperands())
        findSources(operand, known, sources);
  }

  /// Each saved op, with the bytes that dropping it would free.
  llvm::MapVector<Operation *, int64_t> saved;
  DenseSet<Operation *> dropped;

private:
  DenseSet<Operation *> handedOn;
};

/// The insertion point before `user` at which new ops will not split its kernel in two.
Operation *startOfKernel(Operation *user, const DenseSet<Operation *> &copies) {
  Operation *start = user;
  for (Operation *before = user->getPrevNode();
       !isFusionBarrier(start) && before && isBackward(before) && !isFusionBarrier(before) &&
       !copies.contains(before) && !isa<gpt::AccumulateOp>(before);
       before = before->getPrevNode())
    start = before;
  return start;
}

/// Recomputes each dropped op once, as late as possible.
void redoDropped(Block &block, const SavedActivations &activations) {
  DenseMap<Operation *, size_t> order;
  for (Operation &op : block)
    order.try_emplace(&op, order.size());
  gpt::OriginBuilder builder(block.getParent()->getContext());
  IRMapping redone;
  DenseSet<Operation *> copies;
  for (Operation &user : block) {
    if (!runsLater(&user))
      continue;
    Ops needed;
    for (const Value operand : user.getOperands())
      activations.findSources(operand, [&](Operation *op) { return redone.contains(op); }, needed);
    SmallVector<Operation *> sources = needed.takeVector();
    llvm::sort(sources, [&](Operation *a, Operation *b) { return order.at(a) < order.at(b); });
    if (!sources.empty())
      builder.setInsertionPoint(startOfKernel(&user, copies));
    for (Operation *source : sources)
      copies.insert(redoForward(builder, source, redone));
    for (OpOperand &operand : user.getOpOperands())
      operand.set(redone.lookupOrDefault(operand.get()));
  }
}

struct Recompute : impl::RecomputeBase<Recompute> {
  using Base::Base;

  struct Drop {
    Operation *op;
    int64_t bytes;
    double cost;
    double worth; ///< Bytes freed per unit of cost, capped by the layer's earlier drops.
    size_t number = 0;
  };

  double costOf(Operation *op) const {
    if (op->hasTrait<gpt::View>())
      return 0;
    double moved = 0, largest = 0;
    for (const Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults())) {
      moved += static_cast<double>(bytesOf(tensor));
      largest = std::max(largest, static_cast<double>(bytesOf(tensor)));
    }
    return isa<gpt::CollectiveOp>(op) ? largest * linkCost
                                      : std::max(moved, productFlopsOf(op) / flopsPerByte);
  }

  /// Appends one layer's drops greedily, best first. Ops that an earlier drop recomputes cost
  /// nothing.
  void rank(SmallVector<Operation *> candidates, SavedActivations &activations,
            SmallVector<Drop> &drops) const {
    DenseSet<Operation *> redone;
    double ceiling = INFINITY;
    while (!candidates.empty()) {
      Drop best{nullptr, 0, 0, -1};
      Ops bestSources;
      for (Operation *op : candidates) {
        Ops sources;
        activations.findSources(
            op, [&](Operation *each) { return redone.contains(each); }, sources);
        double cost = 1;
        for (Operation *source : sources)
          cost += costOf(source);
        const int64_t freed = activations.saved.lookup(op);
        if (const double worth = static_cast<double>(freed) / cost; worth > best.worth) {
          best = {op, freed, cost, worth};
          bestSources = std::move(sources);
        }
      }
      ceiling = best.worth = std::min(ceiling, best.worth);
      best.number = drops.size();
      drops.push_back(best);
      redone.insert_range(bestSources);
      activations.dropped.insert(best.op);
      llvm::erase(candidates, best.op);
    }
  }

  void recompute(func::FuncOp entry) const {
    SavedActivations activations(entry.front());
    std::map<int64_t, SmallVector<Operation *>> layers;
    for (Operation *op : llvm::make_first_range(activations.saved))
      layers[forwardLayerOf(op)].push_back(op);
    SmallVector<Drop> drops;
    for (const auto &[layer, candidates] : layers)
      rank(candidates, activations, drops);
    std::ranges::sort(drops, {},
                      [](const Drop &drop) { return std::pair(-drop.worth, drop.number); });

    activations.dropped.clear();
    int64_t freed = 0;
    double cost = 0, forwardCost = 0;
    for (const Drop &drop : drops) {
      if (bytes >= 0 && freed >= bytes)
        break;
      activations.dropped.insert(drop.op);
      freed += drop.bytes;
      cost += drop.cost;
    }
    if (!freed)
      return;
    for (Operation &op : entry.front())
      forwardCost += forwardLayerOf(&op) >= 0 ? costOf(&op) : 0;
    redoDropped(entry.front(), activations);
    entry.emitRemark(
        strFormat("recomputation frees {} by redoing about {}% of the layers' forward pass",
                  formatBytes(freed), std::lround(100 * cost / forwardCost)));
  }

  void runOnOperation() override {
    for (auto entry : getOperation().getOps<func::FuncOp>())
      if (!entry.isExternal())
        recompute(entry);
  }
};

} // namespace
} // namespace gptc
