// The exec dialect.
#pragma once

#include "gptc/Dialect/Exec/Shapes.h"
#include "gptc/Dialect/Gpt/Ops.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "support/contract/CachedAttentionShape.h"
#include "support/contract/EpilogueShape.h"
#include "support/contract/ExpertShapes.h"
#include "support/contract/Floor.h"
#include "support/contract/Nf4.h"
#include "support/contract/Pipeline.h"
#include "support/contract/Queues.h"
#include "support/contract/RecurrentShapes.h"

namespace gptc::exec {

class KernelOp;
class LaunchOp;
class SumRowsOp;

/// The module attribute in which packing leaves the arena's size.
inline constexpr llvm::StringLiteral arenaBytesAttrName = "exec.arena_bytes";
/// The module attribute that holds the host arena's size, if there is a host arena.
inline constexpr llvm::StringLiteral hostBytesAttrName = "exec.host_bytes";

/// Whether a kernel's index map depends on the column.
inline bool variesWithColumn(mlir::AffineMap map) { return map.isFunctionOfDim(1); }
/// Whether an op of a kernel varies with the column, or nothing if its operands decide that.
std::optional<bool> variesWithColumn(mlir::Operation *op);
/// A kernel's index map at column 0.
mlir::AffineExpr rowStart(mlir::AffineMap map);

int64_t bytesOf(mlir::Value buffer);

/// Where a buffer lies in the `exec.alloc` or `exec.state` that it is a view of.
struct Range {
  mlir::Value root;
  int64_t offset, bytes;

  bool operator==(const Range &) const = default;
};
Range rangeOf(mlir::Value buffer);

/// The first and last launches, counted within an entry point, that use a scratch buffer.
struct Lifetime {
  int64_t first, last;
};

} // namespace gptc::exec

#include "gptc/Dialect/Exec/Dialect.h.inc"
#include "gptc/Dialect/Exec/Interfaces.h.inc"
#define GET_TYPEDEF_CLASSES
#include "gptc/Dialect/Exec/Types.h.inc"
#define GET_OP_CLASSES
#include "gptc/Dialect/Exec/Ops.h.inc"

namespace gptc::exec {

inline Arithmetic arithmeticOf(mlir::Operation *kernel) {
  return llvm::cast<KernelDefinition>(kernel).getArithmetic();
}
/// Whether `kernel` is a GEMM, grouped or not.
inline bool isGemm(mlir::Operation *kernel) { return llvm::isa<MatmulOp, GroupedMatmulOp>(kernel); }
/// Whether a launch can name `op`: it is a kernel's definition, and not an epilogue.
bool isLaunchable(mlir::Operation *op);
/// "generated", "host", or the name of a library kernel's op.
llvm::StringRef categoryOf(mlir::Operation *kernel);
/// The queue on which `kernel` runs asynchronously, or nothing for an ordinary device kernel.
std::optional<int> queueOf(mlir::Operation *kernel);

inline bool runsOnHost(mlir::Operation *kernel) {
  return queueOf(kernel) == gptc::queueOf(OffloadQueue::Host);
}
bool isOnHost(mlir::Value buffer, const mlir::SymbolTable &symbols);

/// The elements of one rank's piece, for each tensor that a collective moves.
llvm::SmallVector<int64_t> countsOf(LaunchOp collective, const CollectiveShape &shape);

/// The lifetime of each `exec.alloc` that a launch in `entry` uses, in order of first use. An
/// asynchronous launch uses its buffers until its `exec.done`.
llvm::MapVector<mlir::Value, Lifetime> scratchLifetimes(mlir::Block &entry);

} // namespace gptc::exec
