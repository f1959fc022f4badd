// Divides an entry point's ops among the segments that a micro-batch passes through: each chunk
// forward, and then each backward. The last chunk's two directions are one segment.
#pragma once

#include "lib/Transforms/Utils/Rewrites.h"
#include "mlir/IR/IRMapping.h"

namespace gptc {

class Segments {
public:
  /// `chunkOfLayer` ends with one more entry, for all that follows the layers.
  Segments(mlir::func::FuncOp entry, llvm::ArrayRef<int64_t> chunkOfLayer);

  /// Appends to `body` the tasks of the chunks that `stage` has, of `stages`.
  void buildStage(int stage, int stages, mlir::Block &body) const;

private:
  int64_t chunkOf(int64_t segment) const {
    return segment < chunks ? segment : 2 * (chunks - 1) - segment;
  }
  void assign(mlir::Block &entry, llvm::ArrayRef<int64_t> chunkOfLayer);
  void findInputs();
  void repeatIn(int64_t segment, mlir::Operation *op, llvm::DenseSet<mlir::Operation *> &present);

  const int64_t chunks;
  const bool trains;
  /// An op that depends on the batch or on parameters, but not on both, is repeated in each chunk
  /// that needs it. Every other op has one segment.
  llvm::DenseMap<mlir::Operation *, int64_t> segmentOf;
  std::vector<llvm::SmallVector<mlir::Operation *>> ops;
  std::vector<llvm::SetVector<mlir::Value>> received;
};

} // namespace gptc
