// The stage before this one waits only for the input's gradient. So the weights' gradients become a
// task of their own, which the schedule can put into a gap.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_DEFERWEIGHTGRADIENTS
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// The product that only `op` uses, if `op` adds it to a gradient.
Operation *weightProductOf(Operation *op) {
  auto accumulate = dyn_cast<gpt::AccumulateOp>(op);
  Operation *product = accumulate ? accumulate.getValue().getDefiningOp() : nullptr;
  return product && accumulate.getValue().hasOneUse() && product->hasTrait<gpt::MatmulLike>() &&
                 product->hasTrait<gpt::Accumulating>()
             ? product
             : nullptr;
}

void deferTask(gpt::BoundaryOp begin, gpt::BoundaryOp end) {
  SmallVector<Operation *> deferred;
  for (Operation *op = begin; op != end; op = op->getNextNode())
    if (Operation *product = weightProductOf(op))
      llvm::append_values(deferred, product, op);
  if (deferred.empty())
    return;
  gpt::OriginBuilder builder(end.getContext());
  builder.setInsertionPoint(end);
  builder.setOrigin(gpt::originOf(end));
  gpt::BoundaryOp::create(builder, end.getLoc(), TypeRange(), gpt::Task::Weights, begin.getChunk(),
                          end.getSent());
  end.getSentMutable().clear();
  for (Operation *op : deferred)
    op->moveBefore(end);
}

struct DeferWeightGradients : impl::DeferWeightGradientsBase<DeferWeightGradients> {
  void runOnOperation() override {
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      const auto boundaries = llvm::to_vector(entry.getOps<gpt::BoundaryOp>());
      for (size_t next = 1; next < boundaries.size(); ++next)
        if (gpt::BoundaryOp begin = boundaries[next - 1], end = boundaries[next];
            begin.getKind() == gpt::Task::Backward && !end.getSent().empty())
          deferTask(begin, end);
    }
  }
};

} // namespace
} // namespace gptc
