// Decides only where state lives. `exec-offload` later inserts the transfers that launches need.
#include "gptc/Transforms/Passes.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_PLACESTATE
#include "gptc/Transforms/Passes.h.inc"

namespace {

struct PlaceState : impl::PlaceStateBase<PlaceState> {
  using Base::Base;

  void runOnOperation() override {
    using enum gpt::Kind;
    const SymbolTable symbols(getOperation());
    const auto offload = [&](gpt::StateOp state, bool wanted) {
      if (state && wanted)
        (state.getWithin() ? symbols.lookup<gpt::StateOp>(*state.getWithin()) : state)
            .setHost(true);
    };
    // Transferring a gain or a bias would cost more than the saved memory is worth.
    const auto isLarge = [&](gpt::StateOp parameter) {
      return parameter.getTensorType().getRank() > 0 &&
             ShapedType::getNumElements(parameter.getUnshardedShape()) > keepWhole;
    };
    for (auto state : getOperation().getOps<gpt::StateOp>()) {
      if (state.getKind() == Slot)
        offload(state, optimizer && isLarge(state));
      if (state.getKind() != Parameter || state.getBuffer() || !isLarge(state))
        continue;
      const auto own = [&](gpt::Kind kind) {
        return symbols.lookup<gpt::StateOp>(state.getCompanionName(kind));
      };
      offload(own(Gradient), gradients);
      offload(own(Copy), parameters);
      offload(state, own(Copy) && own(Gradient) ? optimizer : parameters);
    }
    for (auto state : getOperation().getOps<gpt::StateOp>())
      if (state.getWithin())
        state.setHost(symbols.lookup<gpt::StateOp>(*state.getWithin()).getHost());
  }
};

} // namespace
} // namespace gptc
