// Lowers model ops to primitives, views and library calls.
#include "gptc/Transforms/Passes.h"

#include "Rewrites.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_DECOMPOSE
#include "gptc/Transforms/Passes.h.inc"

namespace {

struct Decompose : impl::DecomposeBase<Decompose> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      for (Block &block : function.getBody()) {
        for (Operation *op = &block.front(); op;) {
          auto decomposable = dyn_cast<gpt::Decomposable>(op);
          op = decomposable ? decomposeInPlace(decomposable) : op->getNextNode();
        }
        eraseDeadOps(block);
      }
    }
  }
};

} // namespace
} // namespace gptc
