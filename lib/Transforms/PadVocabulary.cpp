// Pads vocabulary-sized parameters where the padding cannot be seen.
#include "gptc/Transforms/Passes.h"

#include "support/KernelShapes.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_PADVOCABULARY
#include "gptc/Transforms/Passes.h.inc"

namespace {

bool hidesPadding(OpOperand &use) {
  if (isa<gpt::EmbeddingOp>(use.getOwner()))
    return true;
  auto linear = dyn_cast<gpt::LinearOp>(use.getOwner());
  return linear && &use == &linear.getWeightMutable() && !linear.getBias() &&
         llvm::all_of(linear->getUsers(), llvm::IsaPred<gpt::CrossEntropyOp, func::ReturnOp>);
}

void pad(gpt::StateOp state, ArrayRef<gpt::ReadOp> reads, int64_t padded) {
  SmallVector<int64_t> shape(state.getTensorType().getShape());
  const int64_t rows = std::exchange(shape.front(), padded);
  state.setRows(rows);
  state.setType(state.getTensorType().clone(shape));
  for (gpt::ReadOp read : reads) {
    read.getResult().setType(state.getTensorType());
    for (Operation *user : read->getUsers()) {
      auto linear = dyn_cast<gpt::LinearOp>(user);
      if (!linear)
        continue;
      linear.getResult().setType(gpt::withColumns(linear, padded));
      for (Operation *consumer : linear->getUsers())
        if (auto loss = dyn_cast<gpt::CrossEntropyOp>(consumer); loss && !loss.getClasses())
          loss.setClasses(rows);
    }
  }
}

struct PadVocabulary : impl::PadVocabularyBase<PadVocabulary> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (multiple < 1) {
      module.emitError("the vocabulary's multiple must be positive");
      return signalPassFailure();
    }
    DenseMap<StringRef, SmallVector<gpt::ReadOp>> reads;
    module.walk([&](gpt::ReadOp read) { reads[read.getState()].push_back(read); });

    for (auto state : module.getOps<gpt::StateOp>()) {
      if (state.getRole() != gpt::Role::Vocabulary || state.getRows() ||
          state.getTensorType().getRank() != 2)
        continue;
      const int64_t rows = state.getTensorType().getDimSize(0);
      const ArrayRef<gpt::ReadOp> own = reads[state.getSymName()];
      if (rows % multiple && llvm::all_of(own, [](gpt::ReadOp read) {
            return llvm::all_of(read->getUses(), hidesPadding);
          }))
        pad(state, own, roundUp(rows, multiple));
    }
    module.walk([](func::ReturnOp end) {
      func::FuncOp function = end.getParentOp();
      function.setType(
          FunctionType::get(end.getContext(), function.getArgumentTypes(), end.getOperandTypes()));
    });
  }
};

} // namespace
} // namespace gptc
