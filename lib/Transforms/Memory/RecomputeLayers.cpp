// Frees even the inputs of the lowest layers. The backward pass runs a segment of layers forward
// again when it reaches the segment's top, and by then the layers above have freed their memory:
//
//   kept    x0  .   .   x3  .   x5  x6      at most 4 inputs, of 7
//   later   x0  .   .   x3  x4
//   later   x0  x1  x2
#include "gptc/Transforms/Passes.h"

#include "LayerWork.h"
#include "mlir/IR/IRMapping.h"
#include "support/base/Format.h"

#include <set>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_RECOMPUTELAYERS
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Makes the backward pass recompute all that it uses of the layers from `first` to before `end`.
void redoLayers(Block &block, int64_t first, int64_t end) {
  const auto isDropped = [&](Value value) {
    const Value root = rootOf(value);
    return isLayerWork(root) && forwardLayerOf(root.getDefiningOp()) >= first &&
           forwardLayerOf(root.getDefiningOp()) < end;
  };
  SmallVector<OpOperand *> uses;
  SmallVector<Operation *> sources;
  for (Operation &op : block)
    for (OpOperand &use : op.getOpOperands())
      if (runsLater(&op) && isDropped(use.get()) && !isBackward(use.get().getDefiningOp()))
        sources.push_back(uses.emplace_back(&use)->get().getDefiningOp());
  if (uses.empty())
    return;
  // Go before the layer above starts its backward pass, so that no two layers' scratch is live.
  Operation *start = uses.front()->getOwner();
  while (runsLater(start->getPrevNode()) &&
         gpt::originOf(start->getPrevNode()).getLayer() == gpt::originOf(start).getLayer())
    start = start->getPrevNode();
  gpt::OriginBuilder builder(start->getContext());
  builder.setInsertionPoint(start);
  IRMapping copies;
  for (Operation *source : withSources(sources, isDropped))
    redoForward(builder, source, copies);
  for (OpOperand *use : uses)
    use->set(copies.lookup(use->get()));
}

struct RecomputeLayers : impl::RecomputeLayersBase<RecomputeLayers> {
  using Base::Base;

  void recompute(func::FuncOp entry) const {
    std::set<int64_t> trained;
    for (Operation &op : entry.front())
      if (runsLater(&op) && gpt::originOf(&op).getLayer() >= 0)
        trained.insert(gpt::originOf(&op).getLayer());
    // A teacher, frozen layers or another stage may lie below, and another stage's chunk above.
    const int64_t lowest = trained.empty() ? 0 : *trained.begin();
    int64_t depth = 0;
    while (trained.contains(lowest + depth))
      ++depth;
    const int64_t all = std::min<int64_t>(layers, mostRecomputedLayers(depth));
    // Below each segment lies the first input of every earlier one, so each is shorter by one.
    for (int64_t left = all, first = lowest, longest = depth - all - 1; left > 0; --longest) {
      const int64_t count = std::min(left, longest);
      redoLayers(entry.front(), first, first + count);
      first += count + 1;
      left -= count;
    }
    if (all > 0)
      entry.emitRemark(
          strFormat("the inputs of {} of {} are recomputed too", all, formatCount(depth, "layer")));
  }

  void runOnOperation() override {
    for (auto entry : getOperation().getOps<func::FuncOp>())
      if (!entry.isExternal())
        recompute(entry);
  }
};

} // namespace

int64_t mostRecomputedLayers(int64_t depth) {
  int64_t kept = 0;
  while (kept * (kept + 1) / 2 < depth)
    ++kept;
  return depth - kept;
}

} // namespace gptc
