// The C++ expressions that make each kernel at start-up, from a `Device &device`.
#pragma once

#include "gptc/Codegen/Codegen.h"
#include "gptc/Dialect/Exec/Ops.h"

namespace gptc {

std::string factoryCallOf(mlir::Operation *kernel, const EmitOptions &options);

/// The C++ type of a unit.
std::string typeName(CpuUnit unit);

/// The header that declares a library kernel's factory; empty if every program includes it.
std::string factoryHeaderOf(mlir::Operation *kernel, Backend backend);

std::string literalOf(EpilogueShape shape);

/// A call of the template `maker` on a generated kernel.
std::string rowFactoryOf(exec::KernelOp kernel, llvm::StringRef maker);

} // namespace gptc
