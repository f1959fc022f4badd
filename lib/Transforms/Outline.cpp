// Lowers each entry point from tensors to launches. The parts are in Outline/.
#include "gptc/Transforms/Passes.h"

#include "Outline/KernelBuilder.h"
#include "Outline/Launcher.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_OUTLINE
#include "gptc/Transforms/Passes.h.inc"

namespace {

void lower(gpt::ReadOp op, Launcher &launcher) {
  launcher.clearIfUnset(op.getState());
  launcher.placement.assign(op, launcher.placement.stateToRead(op.getState()));
}

void lower(gpt::ConstantOp op, Launcher &launcher) {
  // Kernels build constants in; only another user needs one in memory.
  if (llvm::all_of(op->getUsers(),
                   [](Operation *user) { return user->hasTrait<gpt::Primitive>(); }))
    return;
  const Place place = launcher.placement.destinationOf(op);
  launcher.placement.assign(op, place);
  launcher.launch(buildFill(op.getValue().convertToDouble(), place, op.getLoc()));
}

void lower(gpt::ReshapeOp op, Launcher &launcher) {
  Place place = launcher.placement[op.getInput()];
  if (!place.layout.reshape(gpt::shapeOf(op)))
    place = launcher.densify(op.getInput());
  launcher.placement.assign(op, place.with(*place.layout.reshape(gpt::shapeOf(op))));
}

void lower(gpt::SplitOp op, Launcher &launcher) {
  const Place whole = launcher.placement[op.getInput()];
  for (auto [piece, slice] :
       llvm::zip(op.getPieces(), slicesOf(whole, op.getPieces(), op.getDimension())))
    launcher.placement.assign(piece, slice);
}

void lower(gpt::ConcatOp op, Launcher &launcher) {
  const Place whole = launcher.placement.destinationOf(op);
  launcher.placement.assign(op, whole);
  for (auto [piece, slice] :
       llvm::zip(op.getPieces(), slicesOf(whole, op.getPieces(), op.getDimension())))
    if (!launcher.placement[piece].sameAs(slice))
      launcher.copy(launcher.placement[piece], slice);
}

void lower(gpt::FusionOp op, Launcher &launcher) {
  for (Operation &store : *op.getBody()) {
    if (auto accumulate = dyn_cast<gpt::AccumulateOp>(store))
      launcher.clearIfUnset(accumulate.getState());
    if (auto write = dyn_cast<gpt::WriteOp>(store))
      launcher.placement.claimUnset(write.getState());
  }
  launcher.launch(buildKernel(op, launcher.placement));
}

/// The accumulation that fusion left for `op` to do.
gpt::AccumulateOp foldedInto(Operation *op) {
  auto next = dyn_cast<gpt::AccumulateOp>(op->getNextNode());
  const bool folds = next && op->hasTrait<gpt::Accumulating>() && op->hasOneUse() &&
                     next.getValue().getDefiningOp() == op;
  return folds ? next : nullptr;
}

LogicalResult outline(func::FuncOp entry, const SymbolTable &symbols, KernelTable &kernels) {
  if (entry.getNumArguments() || entry.getNumResults() || !entry.getBody().hasOneBlock())
    return entry.emitError(
        "an entry point is one block, and uses state for its inputs and results");
  const SmallVector<Operation *> ops =
      llvm::to_vector(llvm::make_pointer_range(entry.front().without_terminator()));
  Launcher launcher(entry.front(), symbols, kernels);
  gpt::AccumulateOp folded;
  for (Operation *op : ops) {
    if (op == folded)
      continue;
    launcher.beginOp(op);
    const LogicalResult result =
        llvm::TypeSwitch<Operation *, LogicalResult>(op)
            .Case<gpt::ReadOp, gpt::ConstantOp, gpt::ReshapeOp, gpt::SplitOp, gpt::ConcatOp,
                  gpt::FusionOp>([&](auto known) {
              lower(known, launcher);
              return success();
            })
            .Default([&](Operation *) {
              folded = foldedInto(op);
              return launchLibraryCall(op, folded, launcher);
            });
    if (failed(result) || launcher.hasFailed())
      return failure();
  }
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  return success();
}

struct Outline : impl::OutlineBase<Outline> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    KernelTable kernels(symbols);
    for (auto entry : getOperation().getOps<func::FuncOp>())
      if (failed(outline(entry, symbols, kernels)))
        return signalPassFailure();
    for (auto state : llvm::make_early_inc_range(getOperation().getOps<gpt::StateOp>()))
      if (state.getTransient())
        state.erase();
  }
};

} // namespace
} // namespace gptc
