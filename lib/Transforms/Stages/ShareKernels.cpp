// Each stage has numbered its kernels on its own. After this, one name means one kernel in all
// stages, so the program needs to be printed and compiled with each only once.
#include "gptc/Transforms/Passes.h"

#include "gptc/Analysis/Stages.h"
#include "lib/Transforms/Outline/KernelTable.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_SHAREKERNELS
#include "gptc/Transforms/Passes.h.inc"

namespace {

struct ShareKernels : impl::ShareKernelsBase<ShareKernels> {
  StringAttr sharedNameOf(Operation *kernel) {
    StringRef stem = SymbolTable::getSymbolName(kernel);
    if (const auto [front, number] = stem.rsplit('_');
        !number.empty() && llvm::all_of(number, llvm::isDigit) && !isa<exec::BoundaryOp>(kernel))
      stem = front;
    SymbolTable::setSymbolName(kernel, "");
    StringAttr &name = names[fingerprintOf(kernel, stem)];
    for (int number = 1; !name; ++number)
      if (const std::string next = number > 1 ? (stem + "_" + Twine(number)).str() : stem.str();
          taken.insert(next).second)
        name = StringAttr::get(&getContext(), next);
    return name;
  }

  void rename(ModuleOp stage) {
    DenseMap<StringAttr, FlatSymbolRefAttr> renamed;
    DenseSet<StringAttr> present;
    for (Operation &kernel : llvm::make_early_inc_range(stage.getOps())) {
      if (!isa<exec::KernelDefinition>(kernel))
        continue;
      if (auto matmul = dyn_cast<exec::MatmulOp>(kernel); matmul && matmul.getEpilogue())
        matmul.setEpilogueAttr(renamed.at(matmul.getEpilogueAttr().getAttr()));
      const StringAttr old = SymbolTable::getSymbolName(&kernel), name = sharedNameOf(&kernel);
      SymbolTable::setSymbolName(&kernel, name);
      renamed[old] = FlatSymbolRefAttr::get(name);
      if (!present.insert(name).second)
        kernel.erase();
    }
    stage.walk([&](exec::LaunchOp launch) {
      launch.setKernelAttr(renamed.at(launch.getKernelAttr().getAttr()));
    });
  }

  void runOnOperation() override {
    names.clear();
    taken.clear();
    for (ModuleOp stage : stagesOf(getOperation()))
      for (Operation &op : stage.getOps())
        if (!isa<exec::KernelDefinition>(op))
          taken.insert(SymbolTable::getSymbolName(&op));
    for (const ModuleOp stage : stagesOf(getOperation()))
      rename(stage);
  }

  std::map<std::vector<uintptr_t>, StringAttr> names;
  llvm::StringSet<> taken;
};

} // namespace
} // namespace gptc
