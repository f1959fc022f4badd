// Prints a packed program as CPU or CUDA source. It decides nothing.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "support/contract/Manifest.h"

namespace gptc {

/// The manifest's state, memory and file names. The rest is the caller's to fill in.
Manifest describeProgram(mlir::ModuleOp module);

struct EmitOptions {
  Backend backend = Backend::Cpu;
  int threads = 1;
  std::string config, manifest; ///< JSON to embed.
  CpuUnit cpuUnit = CpuUnit::Fp32;
};

struct ProgramSource {
  std::string text;
  /// If true, nvcc skips the host kernels, so the host compiler must compile the text too.
  bool hasHostKernels = false;
  bool usesCutlass = false; ///< It can use CUTLASS, if it is built for sm_90 and has the headers.
};

/// Reports an error if the module holds anything that the passes should have lowered.
mlir::FailureOr<ProgramSource> emitProgram(mlir::ModuleOp module, const EmitOptions &options);

} // namespace gptc
