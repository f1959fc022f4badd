// Finds the weight matrices of a forward graph, and matches them with PEFT's names for modules.
#pragma once

#include "gptc/Dialect/Gpt/Ops.h"
#include "llvm/ADT/MapVector.h"

namespace gptc {

struct Projections {
  /// `module` holds a forward graph, which `byWeight` needs to be unrolled.
  explicit Projections(mlir::ModuleOp module);

  /// Each parameter that is used only as the weight of `gpt.linear` or `gpt.grouped_linear`, with
  /// those ops. Heads are left out, and so is a teacher.
  llvm::MapVector<gpt::StateOp, llvm::SmallVector<mlir::Operation *, 1>> byWeight;
  /// The weights that make logits.
  llvm::DenseSet<mlir::Operation *> heads;
};

/// Whether the glob matches the last components of a module's name.
bool namesModule(llvm::StringRef glob, llvm::StringRef module);
/// Whether the glob names the tensor, or a module that holds it at any depth.
bool namesTensorOrParent(llvm::StringRef glob, llvm::StringRef tensor);

} // namespace gptc
