// Runs the compiler's passes on one model, under any strategy.
#pragma once

#include "gptc/Analysis/Workload.h"
#include "gptc/Planner/Plan.h"

namespace gptc {

class Lowering {
public:
  /// `context` must outlive every program that is made.
  Lowering(mlir::MLIRContext &context, const Config &config, const Target &target);

  /// A nonzero `depth` disables the IR verifier and, if `layers()` is nonzero, compiles only
  /// `depth` layers. Throws `InputError` for impossibly large sizes, and for a graph that cannot be
  /// compiled.
  Lowered lower(const Strategy &strategy, int64_t depth = 0) const;

  /// The `gptc-opt --gpt-pipeline` options that reproduce `lower(strategy)`.
  std::string pipelineFor(const Strategy &strategy) const;

  /// The layer count if the model is one repeated block with the same parameters frozen in every
  /// layer, and otherwise 0.
  int64_t layers() const;
  int64_t logitBytesPerToken(int tensor) const;
  /// What the banner says about the model.
  std::vector<std::string> notes() const;

  const Config config;
  const Target target;

private:
  void fillOptions(PipelineOptions &options, const Strategy &strategy) const;

  mlir::OwningOpRef<mlir::ModuleOp> forward, unrolled;
  bool layersAlike; ///< Every layer freezes, adapts and quantizes the same parameters.

public:
  const Workload workload;
};

std::unique_ptr<mlir::MLIRContext> makeContext();

/// Whether a plan may use cuDNN. A plan for the local GPU may not if gptc was built without it.
bool allowsCudnn(const Config &config, const Target &target);

/// Whether one sequence of a micro-batch changes the gradient of another.
bool dependsOnMicroBatch(const Config &config);

/// Whether the parameters of `model.graph` can be split among `ranks` tensor ranks by their roles.
bool graphSplitsAmong(const Config &config, int ranks);

} // namespace gptc
