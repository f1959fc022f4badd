#include "LaunchBuilder.h"

#include "KernelBuilder.h"
#include "gptc/Dialect/Gpt/Origin.h"

using namespace mlir;

namespace gptc {

void LaunchBuilder::launch(PendingLaunch pending) {
  for (const Place &input : pending.inputs) {
    if (placement.isStale(input)) {
      current->emitError() << "uses a value read from @" << input.storage->state.getSymName()
                           << " after that state has changed";
      failed = true;
    }
  }
  placement.commitWrites();

  const auto buffers = [&](ArrayRef<Place> places) {
    return llvm::map_to_vector(
        places, [&](const Place &place) { return placement.bufferOf(place, location()); });
  };
  const SmallVector<Value> inputs = buffers(pending.inputs);
  const SmallVector<Value> outputs = buffers(pending.outputs);
  const StringAttr kernel =
      kernels.intern(std::move(pending.kernel), pending.name, builder.getBlock()->getParentOp());
  auto launch = exec::LaunchOp::create(
      builder, location(), Type(), kernel.getValue(), pending.rows, inputs, outputs, nullptr,
      pending.immediates.empty() ? nullptr : builder.getArrayAttr(pending.immediates));
  auto fusion = dyn_cast<gpt::FusionOp>(current);
  gpt::setOrigin(launch, gpt::originOf(fusion ? &fusion.getBody()->front() : current));
}

void LaunchBuilder::copy(const Place &from, const Place &to) {
  launch(buildCopy(from, to, location()));
}

void LaunchBuilder::clearIfUnset(StringRef state) {
  if (placement.claimUnset(state))
    launch(buildFill(0, placement.stateToWrite(state), location()));
}

Place LaunchBuilder::densify(Value value) {
  Place dense = placement.allocate(gpt::typeOf(value));
  copy(placement[value], dense);
  return dense;
}

} // namespace gptc
