// Runs the compiler's passes on one model, under any strategy.
#pragma once

#include "gptc/Analysis/Workload.h"
#include "gptc/Planner/Plan.h"

namespace gptc {

class Lowering {
public:
  /// `context` must outlive every program that is made.
  Lowering(mlir::MLIRContext &context, const Config &config, const Target &target);

  /// With a `depth`, the passes go unchecked, and a model of `layers()` has only that many. Throws
  /// `InputError` for sizes that no machine has, and for a graph that cannot be compiled.
  Lowered lower(const Strategy &strategy, int64_t depth = 0) const;

  /// The options with which `gptc-opt --gpt-pipeline` does the same.
  std::string pipelineFor(const Strategy &strategy) const;

  /// 0 unless the model is one block repeated, with the same parameters frozen in each layer.
  int64_t layers() const;
  int64_t logitBytesPerToken(int tensor) const;
  /// What the banner says about the model.
  std::vector<std::string> notes() const;

  const Config config;
  const Target target;

private:
  void fillOptions(PipelineOptions &options, const Strategy &strategy) const;

  mlir::OwningOpRef<mlir::ModuleOp> forward, unrolled;
  bool frozenAlike; ///< If so, `forward` says what is frozen.

public:
  const Workload workload;
};

std::unique_ptr<mlir::MLIRContext> makeContext();

/// A plan for this machine's GPU does not count on cuDNN if gptc was built without it.
bool allowsCudnn(const Config &config, const Target &target);

/// Whether one sequence of a micro-batch changes the gradient of another.
bool dependsOnMicroBatch(const Config &config);

/// Whether that many tensor ranks can share the parameters of `model.graph` as their roles say.
bool graphSplitsAmong(const Config &config, int ranks);

} // namespace gptc
