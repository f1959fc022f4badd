// Marks the parameters that are frozen during training.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/ParameterGlobs.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_FREEZE
#include "gptc/Transforms/Passes.h.inc"

namespace {

struct Freeze : impl::FreezeBase<Freeze> {
  using Base::Base;

  void runOnOperation() override {
    ParameterGlobs frozen(getOperation(), "'train.freeze'", *globs);
    for (auto state : getOperation().getOps<gpt::StateOp>()) {
      if (state.getKind() != gpt::Kind::Parameter || state.isOfTeacher())
        continue;
      const FailureOr<bool> named = frozen.match(state);
      if (failed(named))
        return signalPassFailure();
      if (*named)
        state.setFrozen(true);
    }
    if (checkNames && failed(frozen.requireAllUsed()))
      signalPassFailure();
  }
};

} // namespace
} // namespace gptc
