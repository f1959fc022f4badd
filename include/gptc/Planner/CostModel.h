// Estimates a step's time by simulating a scheduled program's queues.
#pragma once

#include "gptc/Analysis/PipelineSchedule.h"
#include "gptc/Planner/Hardware.h"
#include "mlir/IR/BuiltinOps.h"
#include "support/contract/Mesh.h"

#include <map>

namespace gptc {

/// Seconds. `communication` and `offload` count only exposed time, when device kernels must wait.
struct StepTime {
  double compute = 0, memory = 0, communication = 0, offload = 0;
  double idle = 0; ///< In a pipeline, waiting for other stages.

  double total() const { return compute + memory + communication + offload + idle; }
};

/// In a pipeline, all but `tasks` is of the largest stage.
struct StepEstimate {
  StepTime time;
  std::map<std::string, double> kernelSeconds; ///< By kernel name, including overlapped time.
  /// The start time of each launch in the step's last call, then that call's end time.
  std::vector<double> starts;
  std::vector<TimedTask> tasks; ///< Those of every stage, if the program is a pipeline that trains.
};

/// The entry point that ends a step: `last`, or `eval` in a program that does not train.
llvm::StringRef lastEntryOf(mlir::ModuleOp program);

StepEstimate estimateStep(mlir::ModuleOp program, const Hardware &hardware, int64_t accumulation);

/// The bytes per second that each rank can send in a ring of `ranks` that are `stride` apart.
double ringRate(const Hardware &hardware, int64_t ranks, int64_t stride);
/// The same for a group of the mesh, whose ranks fill the machines in order.
double groupRate(const Hardware &hardware, const Mesh &mesh, Axes axes);

} // namespace gptc
