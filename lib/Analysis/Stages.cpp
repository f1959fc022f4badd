#include "gptc/Analysis/Stages.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc {

static constexpr size_t stepFields = sizeof(PipelineStep) / sizeof(int32_t);

static StringRef scheduleAttrOf(StringRef entry) {
  return entry == entries::eval ? evalScheduleAttrName : stepScheduleAttrName;
}

SmallVector<ModuleOp> stagesOf(ModuleOp program) {
  SmallVector<ModuleOp> stages(program.getOps<ModuleOp>());
  return stages.empty() ? SmallVector<ModuleOp>{program} : stages;
}

int64_t countIn(ModuleOp module, StringRef name) {
  auto count = module->getAttrOfType<IntegerAttr>(name);
  return count ? count.getInt() : 0;
}

ModuleOp largestStageOf(ModuleOp program) {
  return std::ranges::max(stagesOf(program), {},
                          [](ModuleOp stage) { return countIn(stage, exec::arenaBytesAttrName); });
}

void setSteps(ModuleOp stage, StringRef entry, std::span<const PipelineStep> steps) {
  SmallVector<int32_t> fields;
  for (const auto &[kind, task, microBatch, slot, other] : steps)
    llvm::append_values(fields, static_cast<int32_t>(kind), task, microBatch, slot, other);
  stage->setAttr(scheduleAttrOf(entry), DenseI32ArrayAttr::get(stage.getContext(), fields));
}

std::vector<PipelineStep> stepsOf(ModuleOp stage, StringRef entry) {
  std::vector<PipelineStep> steps;
  auto attribute = stage->getAttrOfType<DenseI32ArrayAttr>(scheduleAttrOf(entry));
  for (ArrayRef<int32_t> fields = attribute ? attribute.asArrayRef() : ArrayRef<int32_t>();
       fields.size() >= stepFields; fields = fields.drop_front(stepFields))
    steps.push_back({static_cast<PipelineStep::Kind>(fields[0] & 3), fields[1], fields[2],
                     fields[3], fields[4]});
  return steps;
}

std::vector<Stage> describeStages(ModuleOp program, StringRef entry, double flopsPerByte) {
  std::vector<Stage> stages;
  for (ModuleOp module : stagesOf(program)) {
    const SymbolTable symbols(module);
    auto function = symbols.lookup<func::FuncOp>(entry);
    if (!function)
      return {};
    Stage &stage = stages.emplace_back(
        Stage{{}, stepsOf(module, entry), static_cast<int32_t>(countIn(module, slotsAttrName))});
    const auto bytesIn = [](ValueRange buffers) {
      return gpt::sumOf(llvm::map_to_vector(buffers, exec::bytesOf));
    };
    for (auto launch : function.getOps<exec::LaunchOp>()) {
      if (exec::BoundaryOp boundary = boundaryOf(launch, symbols)) {
        if (!stage.tasks.empty())
          stage.tasks.back().sentBytes = bytesIn(launch.getInputs());
        stage.tasks.push_back({boundary.getShape(), 1, 0, bytesIn(launch.getOutputs())});
      } else if (!stage.tasks.empty()) {
        const Work work =
            cast<exec::KernelDefinition>(symbols.lookup(launch.getKernel())).getWork(launch);
        stage.tasks.back().seconds += std::max(static_cast<double>(work.bytes),
                                               static_cast<double>(work.flops) / flopsPerByte);
      }
    }
    if (stage.tasks.empty())
      return {};
  }
  return stages;
}

} // namespace gptc
