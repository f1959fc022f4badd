// Lowers model ops to primitives, views and library calls.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_DECOMPOSE
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Returns the first op that now stands in `op`'s place, which may itself need decomposing.
Operation *decomposeInPlace(gpt::Decomposable op) {
  Block *block = op->getBlock();
  Operation *previous = op->getPrevNode();
  gpt::OriginBuilder builder(op.getContext());
  builder.setOrigin(gpt::originOf(op));
  builder.setInsertionPoint(op);
  op->replaceAllUsesWith(decompose(op, builder));
  op.erase();
  return previous ? previous->getNextNode() : &block->front();
}

struct Decompose : impl::DecomposeBase<Decompose> {
  using Base::Base;

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      for (Block &block : function.getBody()) {
        for (Operation *op = &block.front(); op;) {
          auto decomposable = dyn_cast<gpt::Decomposable>(op);
          op = decomposable && (!onlyViews || op->hasTrait<gpt::View>())
                   ? decomposeInPlace(decomposable)
                   : op->getNextNode();
        }
        eraseDeadOps(block);
      }
    }
  }
};

} // namespace
} // namespace gptc
