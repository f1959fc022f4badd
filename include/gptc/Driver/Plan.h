// Settles every `auto`, and runs the compiler's passes.
#pragma once

#include "gptc/Driver/Target.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "support/KernelCosts.h"
#include "support/Manifest.h"

namespace gptc {

struct Workload;

/// A packed program, and all that is known about it before it runs.
class Plan {
public:
  /// If nothing fits the budget, this is the smallest layout that was tried. Throws `InputError`.
  Plan(const Config &requested, const Target &target);

  bool fits() const;
  /// Throws the `InputError` that explains the shortfall, if there is one.
  void requireFit() const;

  /// The names of the distinct kernels.
  std::vector<std::string> kernels() const;
  /// The GPU that floors are estimated for; null on the CPU.
  const GpuInfo *floorGpu() const;
  /// What the launches of one optimizer step cost.
  KernelCosts costs() const;
  int64_t accumulation() const;
  /// The program's C++ or CUDA source.
  std::string emit() const;

  Config config; ///< With `train.micro_batch`, `memory.loss_chunk` and `parallel.zero` settled.
  Target target;
  Manifest manifest;

private:
  void lower(mlir::ModuleOp forward, int64_t microBatch, int64_t lossChunk, int zero);
  /// Lowers the largest micro-batch that fits, or else the smallest. Returns the loss chunk.
  int64_t fitMicroBatch(mlir::ModuleOp forward, const Workload &workload, int zero);
  int64_t bytesSent() const;

  std::unique_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<mlir::ModuleOp> program;
};

/// The forward graph, as text that `gptc-opt` reads.
std::string printForwardGraph(const Config &config);

} // namespace gptc
