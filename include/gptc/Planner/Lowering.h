// Runs the compiler's passes on one model, under any strategy.
#pragma once

#include "gptc/Analysis/Workload.h"
#include "gptc/Planner/Plan.h"

namespace gptc {

/// For each layer, the index of its body in `gpt.repeat`.
using LayerPattern = std::vector<int64_t>;

class Lowering {
public:
  /// `context` must outlive every program that is made.
  Lowering(mlir::MLIRContext &context, const Config &config, const Target &target);

  /// Throws `InputError` for impossibly large sizes, and for a graph that cannot be compiled.
  Lowered lower(const Strategy &strategy) const;
  /// Like `lower`, but without the IR verifier, and with other `layers` in place of `layerKinds`
  /// if there are any.
  StrategyCost costOf(const Strategy &strategy, const LayerPattern &layers = {}) const;

  /// The `gptc-opt --gpt-pipeline` options that reproduce `lower(strategy)`.
  std::string pipelineFor(const Strategy &strategy) const;

  int64_t logitBytesPerToken(int tensor) const;
  /// The elements of all the optimizer's slots.
  double slotElements() const;
  /// What the banner says about the model.
  std::vector<std::string> notes() const;

  const Config config;
  const Target target;

private:
  void fillOptions(PipelineOptions &options, const Strategy &strategy) const;
  Lowered run(const Strategy &strategy, const LayerPattern &layers, bool verify) const;

  mlir::OwningOpRef<mlir::ModuleOp> forward, unrolled;

public:
  /// Empty unless the model is one `gpt.repeat`, whose layers of each kind all freeze, adapt and
  /// quantize the same parameters.
  const LayerPattern layerKinds;
  const Workload workload;
};

std::unique_ptr<mlir::MLIRContext> makeContext();

/// Whether a plan may use cuDNN. A plan for the local GPU may not if gptc was built without it.
bool allowsCudnn(const Config &config, const Target &target);

/// The device's peak FLOP/s in the arithmetic of the run's products.
double peakFlopsOf(const Config &config, const Target &target);

/// Whether one sequence of a micro-batch changes the gradient of another.
bool dependsOnMicroBatch(const Config &config);

/// Whether the keys do not tell what layouts the model allows, as for a graph or a teacher.
bool isCheckedByCompiling(const Config &config);
/// Whether the passes can split such a model along each of the mesh's axes.
bool graphSplitsOver(const Config &config, Mesh mesh);

} // namespace gptc
