#include "Projections.h"

#include "Head.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <fnmatch.h>

using namespace mlir;

namespace gptc {

Projections::Projections(ModuleOp module) {
  const SymbolTable symbols(module);
  const auto noteHead = [&](Value logits) {
    if (Head head(logits); head.projection)
      if (auto read = head.projection.getWeight().getDefiningOp<gpt::ReadOp>())
        heads.insert(symbols.lookup(read.getState()));
  };
  module.walk([&](gpt::CrossEntropyOp loss) { noteHead(loss.getLogits()); });
  module.walk([&](func::ReturnOp end) { noteHead(end.getOperands().back()); });

  DenseSet<Operation *> usedOtherwise;
  module.walk([&](gpt::ReadOp read) {
    auto state = symbols.lookup<gpt::StateOp>(read.getState());
    for (OpOperand &use : read->getUses()) {
      if (isa<gpt::LinearOp, gpt::GroupedLinearOp>(use.getOwner()) && use.getOperandNumber() == 1)
        byWeight[state].push_back(use.getOwner());
      else
        usedOtherwise.insert(state);
    }
  });
  byWeight.remove_if([&](auto &entry) {
    return usedOtherwise.contains(entry.first) || heads.contains(entry.first) ||
           entry.first.getRole() == gpt::Role::Vocabulary || entry.first.isOfTeacher();
  });
}

bool namesModule(StringRef glob, StringRef module) {
  return fnmatch(("*." + glob).str().c_str(), ("." + module).str().c_str(), 0) == 0;
}

bool namesTensorOrParent(StringRef glob, StringRef tensor) {
  return namesModule((glob + ".*").str(), (tensor + ".").str());
}

} // namespace gptc
