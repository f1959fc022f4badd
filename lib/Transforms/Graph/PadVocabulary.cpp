// Pads vocabulary-sized parameters where the padding cannot affect any result.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Head.h"
#include "support/contract/KernelShapes.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_PADVOCABULARY
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Padding is zero. If an op's value or derivative is not finite at 0, even a zero gradient gives
/// NaN.
bool isSingularAtZero(Operation *op) {
  if (auto quotient = dyn_cast<gpt::DivOp>(op))
    return gpt::columnsOf(gpt::shapeOf(quotient.getRhs())) > 1;
  return op->hasTrait<gpt::SingularAtZero>();
}

class Padder {
public:
  explicit Padder(ModuleOp module) : symbols(module) {
    module.walk([&](gpt::ReadOp read) { reads[read.getState()].push_back(read); });
    module.walk([&](Operation *loss) {
      if (!isa<gpt::CrossEntropyOp, gpt::KlDivergenceOp>(loss))
        return;
      for (const Value logits : loss->getOperands().drop_back())
        if (Head head(logits); head.reason.empty())
          heads.try_emplace(head.projection, std::move(head));
    });
  }

  /// Collects the vocabulary-sized states and logits that must be padded with `table`. Returns
  /// false if padding any of them would be observable.
  bool follow(gpt::StateOp table) {
    states = {};
    logits.clear();
    states.insert(table);
    for (gpt::ReadOp read : reads.lookup(table.getSymName()))
      for (OpOperand &use : read->getUses())
        if (!isa<gpt::EmbeddingOp>(use.getOwner()) &&
            (use.getOperandNumber() != 1 || !followHead(use.getOwner())))
          return false;
    return llvm::all_of(llvm::drop_begin(states), [&](gpt::StateOp row) {
      return llvm::all_of(reads.lookup(row.getSymName()), [&](gpt::ReadOp read) {
        return llvm::all_of(read->getUsers(), [&](Operation *op) { return logits.contains(op); });
      });
    });
  }

  void pad(int64_t rows, int64_t padded) {
    for (gpt::StateOp state : states) {
      SmallVector<int64_t> shape(state.getTensorType().getShape());
      shape.front() = padded;
      state.setRows(rows);
      state.setType(state.getTensorType().clone(shape));
      for (gpt::ReadOp read : reads.lookup(state.getSymName()))
        read.getResult().setType(state.getTensorType());
    }
    for (Operation *op : logits) {
      op->getResult(0).setType(gpt::withColumns(op->getResult(0), padded));
      for (Operation *user : op->getUsers())
        llvm::TypeSwitch<Operation *>(user).Case<gpt::CrossEntropyOp, gpt::KlDivergenceOp>(
            [&](auto loss) { loss.setClasses(loss.getClasses().value_or(rows)); });
    }
  }

private:
  bool followHead(Operation *op) {
    auto linear = dyn_cast<gpt::LinearOp>(op);
    if (!linear)
      return false;
    Head &head = heads.try_emplace(op, linear.getResult()).first->second;
    if (head.findOtherUser(
            llvm::IsaPred<gpt::CrossEntropyOp, gpt::KlDivergenceOp, func::ReturnOp>) ||
        llvm::any_of(head.transform, isSingularAtZero))
      return false;
    logits.insert(op);
    logits.insert_range(head.transform);
    return (!linear.getBias() || followRow(linear.getBias())) &&
           llvm::all_of(head.extras, [&](Value extra) { return followRow(extra); });
  }

  bool followRow(Value extra) {
    if (gpt::typeOf(extra).getNumElements() == 1)
      return true;
    auto read = extra.getDefiningOp<gpt::ReadOp>();
    if (read)
      states.insert(symbols.lookup<gpt::StateOp>(read.getState()));
    return read;
  }

  const SymbolTable symbols;
  DenseMap<StringRef, SmallVector<gpt::ReadOp>> reads;
  DenseMap<Operation *, Head> heads; ///< Keyed by the head's projection.
  llvm::SetVector<gpt::StateOp> states;
  llvm::SetVector<Operation *> logits;
};

struct PadVocabulary : impl::PadVocabularyBase<PadVocabulary> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (multiple < 1) {
      module.emitError("the vocabulary's multiple must be positive");
      return signalPassFailure();
    }
    Padder padder(module);
    for (auto state : module.getOps<gpt::StateOp>()) {
      if (state.getRole() != gpt::Role::Vocabulary || state.getRows() ||
          state.getTensorType().getRank() != 2)
        continue;
      if (const int64_t rows = state.getTensorType().getDimSize(0);
          rows % multiple && padder.follow(state))
        padder.pad(rows, roundUp(rows, multiple));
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
