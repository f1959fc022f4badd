// Estimates a step's time by playing a scheduled program's queues against a clock.
#pragma once

#include "gptc/Planner/Hardware.h"
#include "mlir/IR/BuiltinOps.h"

#include <map>

namespace gptc {

/// Seconds. The last two count only the time for which the device's own kernels are held back.
struct StepTime {
  double compute = 0, memory = 0, communication = 0, offload = 0;

  double total() const { return compute + memory + communication + offload; }
};

struct StepEstimate {
  StepTime time;
  std::map<std::string, double> kernelSeconds; ///< Exposed or not.
  std::vector<double> starts; ///< Of each launch of the step's last call; then its end.
};

/// The entry point that ends a step: `last`, or `eval` in a program that does not train.
llvm::StringRef lastEntryOf(mlir::ModuleOp program);

StepEstimate estimateStep(mlir::ModuleOp program, const Hardware &hardware, int64_t accumulation);

/// What each rank can send a second in a ring of `ranks` that are `stride` apart.
double ringRate(const Hardware &hardware, int64_t ranks, int64_t stride);

} // namespace gptc
