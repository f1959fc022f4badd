// Prints a staged kernel in the vocabulary of docs/internals/kernels.md, which is the same on both
// targets.
#pragma once

#include "gptc/Dialect/Exec/Ops.h"

namespace gptc {

/// Prints the kernel's function, and the alias `NAME_team` for its `Team`. An epilogue is also
/// printed as the struct `NAME_tiles`.
mlir::LogicalResult printKernel(exec::KernelOp kernel, Backend backend, llvm::raw_ostream &out);

} // namespace gptc
