// Finds the stages, tasks and schedules of a program in the exec dialect.
#pragma once

#include "gptc/Analysis/PipelineSchedule.h"
#include "gptc/Dialect/Exec/Ops.h"

namespace gptc {

/// A stage's steps for `micro` and `last`, and for `eval`: the fields of each `PipelineStep`.
inline constexpr llvm::StringLiteral stepScheduleAttrName = "exec.step_schedule",
                                     evalScheduleAttrName = "exec.eval_schedule";
/// How many slots a stage has, and the bytes of each on the device and on the host.
inline constexpr llvm::StringLiteral slotsAttrName = "exec.slots",
                                     slotBytesAttrName = "exec.slot_bytes",
                                     hostSlotBytesAttrName = "exec.host_slot_bytes";

/// The modules of a pipeline's stages, or else `program` alone.
llvm::SmallVector<mlir::ModuleOp> stagesOf(mlir::ModuleOp program);
/// The stage whose arena on the device is largest. `program` must be packed.
mlir::ModuleOp largestStageOf(mlir::ModuleOp program);

/// An integer attribute of the module, or 0.
int64_t countIn(mlir::ModuleOp module, llvm::StringRef name);

/// Null unless the launch is a boundary.
inline exec::BoundaryOp boundaryOf(exec::LaunchOp launch, const mlir::SymbolTable &symbols) {
  return symbols.lookup<exec::BoundaryOp>(launch.getKernelAttr().getAttr());
}

/// The tasks of `entry` in each stage, with any steps and slots that the stage has for it. Empty if
/// the entry has no boundaries. A task's time is its bytes, plus its FLOPs over `flopsPerByte`.
std::vector<Stage> describeStages(mlir::ModuleOp program, llvm::StringRef entry,
                                  double flopsPerByte = 1);
void setSteps(mlir::ModuleOp stage, llvm::StringRef entry, std::span<const PipelineStep> steps);
std::vector<PipelineStep> stepsOf(mlir::ModuleOp stage, llvm::StringRef entry);

} // namespace gptc
