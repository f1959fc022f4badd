// Marks the frozen matrices that `gpt-pack-weights` will store in NF4.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Projections.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_CHOOSEQUANTIZED
#include "gptc/Transforms/Passes.h.inc"

namespace {

struct ChooseQuantized : impl::ChooseQuantizedBase<ChooseQuantized> {
  using Base::Base;

  bool isSkipped(gpt::ExternalAttr tensor) {
    return llvm::any_of(*skip, [&](const std::string &glob) {
      return namesTensorOrParent(glob, tensor.getName());
    });
  }

  bool namesAnyTensor(StringRef glob) {
    return glob == "lm_head" ||
           llvm::any_of(getOperation().getOps<gpt::StateOp>(), [&](gpt::StateOp state) {
             return llvm::any_of(state.getFileTensors(), [&](gpt::ExternalAttr tensor) {
               return namesTensorOrParent(glob, tensor.getName());
             });
           });
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const bool all = !backward && llvm::none_of(module.getOps<gpt::StateOp>(),
                                                [](gpt::StateOp each) { return each.getFrozen(); });
    for (const std::string &glob : skip) {
      if (!checkNames || namesAnyTensor(glob))
        continue;
      emitError(UnknownLoc::get(&getContext()))
          << "'model.quantize_skip' has '" << glob << "', which names no module";
      return signalPassFailure();
    }
    bool found = false;
    for (auto &[weight, users] : Projections(module).byWeight) {
      if (!all && !weight.getFrozen())
        continue;
      found = true;
      if (llvm::any_of(weight.getFileTensors(), [&](auto tensor) { return isSkipped(tensor); }))
        continue;
      weight.setFrozen(true);
      weight.setQuantized(doubly ? gpt::Quantization::DoubleNf4 : gpt::Quantization::Nf4);
    }
    if (found)
      return;
    emitError(UnknownLoc::get(&getContext()))
        << "'model.quantize' stores frozen linear layers in 4 bits, but none is frozen; set "
           "'lora.rank', or train in full with --set model.quantize=null";
    signalPassFailure();
  }
};

} // namespace
} // namespace gptc
