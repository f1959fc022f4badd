// Checks the stages against each other.
#include "gptc/Transforms/Passes.h"

#include "gptc/Analysis/Stages.h"
#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_VERIFYPIPELINE
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Follows what depends on this stage's gradients alone. The norm, which decides the clipping and
/// whether the step is skipped, must not.
LogicalResult verifyNorm(ModuleOp stage) {
  const SymbolTable symbols(stage);
  const auto ownerOf = [&](Value buffer) -> Operation * {
    Operation *root = exec::rangeOf(buffer).root.getDefiningOp();
    auto state = dyn_cast<exec::StateOp>(root);
    return state ? symbols.lookup(state.getState()) : root;
  };
  DenseSet<Operation *> local;
  for (auto state : stage.getOps<gpt::StateOp>())
    if (state.getKind() == gpt::Kind::Gradient)
      local.insert(state);
  const auto isLocal = [&](Value buffer) { return local.contains(ownerOf(buffer)); };
  for (auto launch : symbols.lookup<func::FuncOp>(entries::last).getOps<exec::LaunchOp>()) {
    Operation *kernel = symbols.lookup(launch.getKernel());
    auto collective = dyn_cast<exec::CollectiveOp>(kernel);
    if (collective && collective.getKind() == gpt::CollectiveKind::AllReduce &&
        contains(collective.getAxes(), Axes::Pipeline)) {
      // From here on a kernel may make the norm and also update a parameter from its gradient.
      if (const Value sum = launch.getInputs().front(); isLocal(sum)) {
        local = {ownerOf(sum)};
        local.erase(ownerOf(launch.getOutputs().front()));
      }
      continue;
    }
    for (auto [index, output] : llvm::enumerate(launch.getOutputs())) {
      if (collective || isa<exec::TransferOp>(kernel) ? !isLocal(launch.getInputs()[index])
                                                      : llvm::none_of(launch.getInputs(), isLocal))
        continue;
      local.insert(ownerOf(output));
      if (ownerOf(output) == symbols.lookup(states::gradNorm))
        return launch.emitError("takes the gradient's norm from this stage alone");
    }
  }
  return success();
}

struct VerifyPipeline : impl::VerifyPipelineBase<VerifyPipeline> {
  void runOnOperation() override {
    for (const StringRef entry : {entries::micro, entries::last, entries::eval}) {
      const std::vector<Stage> stages = describeStages(getOperation(), entry);
      if (stages.empty())
        continue;
      const int32_t count = stages[0].steps.empty() ? 1 : stages[0].steps.back().microBatch + 1;
      if (const std::optional<std::string> fault = findScheduleFault(stages, count)) {
        getOperation().emitError() << "in the schedule of @" << entry << ", " << *fault;
        return signalPassFailure();
      }
      if (entry == entries::last && !llvm::all_of(stagesOf(getOperation()), [](ModuleOp stage) {
            return succeeded(verifyNorm(stage));
          }))
        return signalPassFailure();
    }
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace gptc
