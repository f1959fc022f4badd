// Gives each stage the steps that `schedulePipeline` (Analysis/PipelineSchedule.h) finds.
#include "gptc/Transforms/Passes.h"

#include "gptc/Analysis/Stages.h"
#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_SCHEDULEPIPELINE
#include "gptc/Transforms/Passes.h.inc"

namespace {

struct SchedulePipeline : impl::SchedulePipelineBase<SchedulePipeline> {
  using Base::Base;

  void runOnOperation() override {
    constexpr int64_t mostTasks = 1 << 22;
    const SmallVector<ModuleOp> modules = stagesOf(getOperation());
    for (const auto &[entry, count] :
         {std::pair<StringRef, int>(entries::micro, microBatches), {entries::eval, 1}}) {
      std::vector<Stage> stages = describeStages(getOperation(), entry, flopsPerByte);
      if (stages.empty())
        continue;
      if (count < 1 || count * std::ssize(stages) * std::ssize(stages[0].tasks) > mostTasks) {
        getOperation().emitError() << "cannot schedule " << count << " micro-batches";
        return signalPassFailure();
      }
      for (Stage &stage : stages)
        stage = {std::move(stage.tasks)};
      schedulePipeline(stages, count);
      for (auto [module, stage] : llvm::zip_equal(modules, stages)) {
        setSteps(module, entry, stage.steps);
        const int64_t slots = std::max<int64_t>(countIn(module, slotsAttrName), stage.slots);
        module->setAttr(slotsAttrName, Builder(module).getI64IntegerAttr(slots));
      }
    }
  }
};

} // namespace
} // namespace gptc
