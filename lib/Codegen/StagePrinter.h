// Prints the constant tables of runtime/core/Program.h, for a program or for one stage of a
// pipeline. Only they grow with a model's depth, and they cost the C++ compiler next to nothing.
#pragma once

#include "BufferTable.h"
#include "gptc/Codegen/Codegen.h"

namespace gptc {

class StagePrinter {
public:
  /// `kernels` gives each kernel's index in the kernel table.
  StagePrinter(mlir::ModuleOp module, const llvm::DenseMap<llvm::StringRef, size_t> &kernels,
               llvm::raw_ostream &out)
      : module(module), kernels(kernels), out(out), symbols(module), buffers(module) {}

  mlir::LogicalResult printTables();
  /// The fields of a `Program`. `scope` goes before the name of each table.
  void printFields(const EmitOptions &options, llvm::StringRef manifest, llvm::StringRef scope);

private:
  using Awaited = std::array<size_t, queueCount>;

  /// The queue of an asynchronous launch.
  int queueOf(exec::LaunchOp launch) const;
  mlir::LogicalResult printEntry(llvm::StringRef name);
  void printLaunch(exec::LaunchOp launch, const Awaited &awaited);
  void printSchedule(llvm::StringRef entry, llvm::StringRef table);
  void printText(llvm::StringRef text);

  mlir::ModuleOp module;
  const llvm::DenseMap<llvm::StringRef, size_t> &kernels;
  llvm::raw_ostream &out;
  mlir::SymbolTable symbols;
  BufferTable buffers;
  std::string operands;
  size_t operandCount = 0;
  llvm::SmallVector<uint64_t> immediates;
  llvm::SmallVector<llvm::StringRef> schedules; ///< The tables that `printSchedule` has printed.
};

} // namespace gptc
