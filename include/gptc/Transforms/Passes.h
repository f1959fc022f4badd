// gptc's passes and the pipeline that orders them.
#pragma once

#include "gptc/Dialect/Exec/Ops.h"
#include "gptc/Dialect/Gpt/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "support/contract/Target.h"

namespace gptc {

#define GEN_PASS_DECL
#include "gptc/Transforms/Passes.h.inc"

/// What lives in pinned host memory.
struct Offloads {
  bool optimizer = false, parameters = false, activations = false;

  bool any() const { return optimizer || parameters || activations; }
  auto operator<=>(const Offloads &) const = default;
};

struct PipelineOptions {
  Backend backend = Backend::Cpu;
  int threads = 1;
  int64_t microBatch = 1;
  int64_t lossChunk = 1024; ///< 0 keeps the logits whole.
  ElementType precision = ElementType::F32;
  bool backward = true; ///< Without it, the program only evaluates and samples.
  bool decayVectors = false;
  bool cudnn = false, deterministic = true;
  int sm = 90;
  bool tf32 = false;
  bool fuse = true, rematerialize = true, foldAccumulation = true, inPlace = true,
       reuseMemory = true, overlap = true;
  Mesh mesh = {};
  int zero = 0;
  int64_t keepWhole = 0, bucketBytes = int64_t{32} << 20, prefetch = 1;
  RecomputeOptions recompute = {.bytes = 0};
  int64_t tileBytes = 0; ///< 0 is off.
  Offloads offload = {};
  llvm::SmallVector<std::string> freeze = {};
};

/// Adds the passes that take a forward graph to a packed program.
void buildPipeline(mlir::OpPassManager &passes, const PipelineOptions &options);

/// Registers every pass, and the pipeline as `gpt-pipeline`, for the command line.
void registerPasses();

/// Registers the dialects that gptc uses, and no others.
void registerDialects(mlir::DialectRegistry &registry);

} // namespace gptc
