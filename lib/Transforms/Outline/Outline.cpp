// Lowers each entry point from tensors to launches, using the other files in this folder.
#include "gptc/Transforms/Passes.h"

#include "KernelBuilder.h"
#include "LaunchBuilder.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_OUTLINE
#include "gptc/Transforms/Passes.h.inc"

namespace {

void lower(gpt::ReadOp op, LaunchBuilder &launches) {
  launches.clearIfUnset(op.getState());
  launches.placement.assign(op, launches.placement.stateToRead(op.getState()));
}

void lower(gpt::ConstantOp op, LaunchBuilder &launches) {
  // Generated kernels inline constants. Only other kinds of user need the constant in memory.
  if (llvm::all_of(op->getUsers(),
                   [](Operation *user) { return user->hasTrait<gpt::Primitive>(); }))
    return;
  const Place place = launches.placement.destinationOf(op);
  launches.placement.assign(op, place);
  launches.launch(buildFill(op.getValue().convertToDouble(), place, op.getLoc()));
}

void lower(gpt::ReshapeOp op, LaunchBuilder &launches) {
  Place place = launches.placement[op.getInput()];
  if (!place.layout.reshape(gpt::shapeOf(op)))
    place = launches.densify(op.getInput());
  launches.placement.assign(op, place.with(*place.layout.reshape(gpt::shapeOf(op))));
}

void lower(gpt::SplitOp op, LaunchBuilder &launches) {
  const Place whole = launches.placement[op.getInput()];
  for (auto [piece, slice] :
       llvm::zip(op.getPieces(), slicesOf(whole, op.getPieces(), op.getDimension())))
    launches.placement.assign(piece, slice);
}

void lower(gpt::ConcatOp op, LaunchBuilder &launches) {
  const Place whole = launches.placement.destinationOf(op);
  launches.placement.assign(op, whole);
  for (auto [piece, slice] :
       llvm::zip(op.getPieces(), slicesOf(whole, op.getPieces(), op.getDimension())))
    if (!launches.placement[piece].sameAs(slice))
      launches.copy(launches.placement[piece], slice);
}

void lower(gpt::FusionOp op, LaunchBuilder &launches) {
  for (Operation &store : *op.getBody()) {
    if (auto accumulate = dyn_cast<gpt::AccumulateOp>(store))
      launches.clearIfUnset(accumulate.getState());
    if (auto write = dyn_cast<gpt::WriteOp>(store))
      launches.placement.claimUnset(write.getState());
  }
  launches.launch(buildKernel(op, launches.placement));
}

/// The accumulation that `op` performs itself, or null.
gpt::AccumulateOp foldedInto(Operation *op) {
  auto user = op->hasOneUse() ? dyn_cast<gpt::AccumulateOp>(*op->user_begin()) : nullptr;
  return user && user.getFolded() ? user : nullptr;
}

LogicalResult outline(func::FuncOp entry, const SymbolTable &symbols, KernelTable &kernels) {
  if (entry.getNumArguments() || entry.getNumResults() || !entry.getBody().hasOneBlock())
    return entry.emitError(
        "an entry point is one block, and uses state for its inputs and results");
  const SmallVector<Operation *> ops =
      llvm::to_vector(llvm::make_pointer_range(entry.front().without_terminator()));
  LaunchBuilder launches(entry.front(), symbols, kernels);
  for (Operation *op : ops) {
    if (auto accumulate = dyn_cast<gpt::AccumulateOp>(op); accumulate && accumulate.getFolded())
      continue;
    launches.beginOp(op);
    const LogicalResult result =
        llvm::TypeSwitch<Operation *, LogicalResult>(op)
            .Case<gpt::ReadOp, gpt::ConstantOp, gpt::ReshapeOp, gpt::SplitOp, gpt::ConcatOp,
                  gpt::FusionOp>([&](auto known) {
              lower(known, launches);
              return success();
            })
            .Default([&](Operation *) { return launchLibraryCall(op, foldedInto(op), launches); });
    if (failed(result) || launches.hasFailed())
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
