// Numbers a program's buffers as `Program::buffers` lists them: state first, then scratch.
#pragma once

#include "gptc/Dialect/Exec/Ops.h"
#include "gptc/Dialect/Gpt/Ops.h"

namespace gptc {

class BufferTable {
public:
  struct Buffer {
    int64_t offset, bytes;
    bool host;
    int64_t slotStride = 0;
  };
  struct Reference {
    int32_t buffer;
    int64_t offset, shardStride = 0;
    Axes shardAxes = Axes::None;
  };

  /// `module` must have passed `exec-verify-memory`.
  explicit BufferTable(mlir::ModuleOp module);

  llvm::ArrayRef<Buffer> getBuffers() const { return buffers; }
  Reference find(gpt::StateOp state) const;
  Reference find(mlir::Value buffer) const;

private:
  mlir::SymbolTable symbols;
  llvm::SmallVector<Buffer> buffers;
  llvm::DenseMap<mlir::Operation *, int32_t> numbers;
};

} // namespace gptc
