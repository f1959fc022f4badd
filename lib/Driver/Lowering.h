// Runs the compiler's passes on one model, under any strategy.
#pragma once

#include "Workload.h"
#include "gptc/Driver/Plan.h"

namespace gptc {

class Lowering {
public:
  /// `context` must outlive every program that is made.
  Lowering(mlir::MLIRContext &context, const Config &config, const Target &target);

  /// With a `depth`, the model has only that many layers, and the passes go unchecked. Throws
  /// `InputError` for sizes that no machine has.
  Lowered lower(const Strategy &strategy, int64_t depth = 0) const;

  int64_t layers() const;
  int64_t logitBytesPerToken(int tensor) const;

  const Config config;
  const Target target;

private:
  PipelineOptions optionsFor(const Strategy &strategy) const;

  mlir::OwningOpRef<mlir::ModuleOp> forward;

public:
  const Workload workload;
};

std::unique_ptr<mlir::MLIRContext> makeContext();

} // namespace gptc
