// The program that the search chose, and all that is known about it before it runs.
#pragma once

#include "gptc/Codegen/Codegen.h"
#include "gptc/Planner/CostModel.h"
#include "gptc/Planner/Strategy.h"
#include "gptc/Planner/Target.h"
#include "mlir/IR/OwningOpRef.h"
#include "support/contract/KernelCosts.h"
#include "support/contract/Manifest.h"

namespace gptc {

/// A strategy's memory per rank and time per step.
struct StrategyCost {
  Strategy strategy;
  int64_t deviceBytes = 0, hostBytes = 0;
  double seconds = 0;
  int64_t deviceScratch = 0, hostScratch = 0; ///< The part of the bytes that is not state.
};

struct Lowered {
  Strategy strategy;
  mlir::OwningOpRef<mlir::ModuleOp> program;
  Manifest manifest;
  StepEstimate estimate;

  StrategyCost cost() const {
    return {strategy,
            manifest.memory.total(),
            manifest.hostMemory.total(),
            estimate.time.total(),
            manifest.memory.scratch,
            manifest.hostMemory.scratch};
  }
};

struct LongestSequence {
  enum class Limit { DeviceMemory, HostMemory, Positions, SlidingWindow, LossChunk, Sizes };

  int64_t tokens = 0; ///< 0 if no length fits.
  Limit limit = Limit::DeviceMemory;
  /// The length that a loaded model was trained for, if `tokens` is beyond it.
  std::optional<int64_t> exceededContext = {};

  /// "the memory budget allows no more"
  std::string explain() const;
};

class Plan {
  std::unique_ptr<mlir::MLIRContext> context; ///< First, since it must outlive the program.

public:
  /// If no strategy fits the budgets, the plan uses the closest one. Throws `InputError`.
  Plan(const Config &requested, const Target &target);

  int64_t deviceShortfall() const;
  int64_t hostShortfall() const;
  bool fits() const { return !deviceShortfall() && !hostShortfall(); }
  /// Throws the `InputError` that explains the shortfall, if there is one.
  void requireFit() const;

  /// The names of the distinct kernels.
  std::vector<std::string> kernels() const;
  /// What the launches of one optimizer step cost; in a pipeline, those of its largest stage.
  KernelCosts costs() const;
  int64_t accumulation() const;
  /// The host memory that each rank keeps for background saves, or 0 if saves pause training.
  int64_t checkpointCopyBytes() const;
  /// Estimated, for the whole job.
  double tokensPerSecond() const;
  /// The program's C++ or CUDA source.
  ProgramSource emit() const;

  Config config; ///< With every one of `strategyKeys` settled.
  Target target;
  Strategy strategy;
  std::string pipeline; ///< The options of `gptc-opt --gpt-pipeline` that give `program`.
  mlir::OwningOpRef<mlir::ModuleOp> program;
  Manifest manifest;
  StepEstimate estimate;
  std::vector<StrategyCost> runnersUp;
  std::vector<std::string> remedies;      ///< If the plan does not fit, `--set` options that would.
  std::optional<LongestSequence> longest; ///< Only `gptc plan` looks for this.
};

} // namespace gptc
