// Which layers have a copy of each layered state, and what those copies are called.
#pragma once

#include "gptc/Dialect/Gpt/Ops.h"
#include "llvm/ADT/BitVector.h"

namespace gptc::gpt {

/// Replaces "{layer}", if `name` has it.
std::string nameInLayer(llvm::StringRef name, int64_t layer);

class LayeredStates {
public:
  explicit LayeredStates(mlir::ModuleOp module);

  /// The trips of `gpt.repeat` that use a layered state, or all of them if no body does.
  llvm::SmallVector<int64_t> layersOf(StateOp state) const;
  /// The names that one of `state`'s file tensors has: one in each of those layers, or else its
  /// own.
  llvm::SmallVector<std::string> namesOf(StateOp state, ExternalAttr tensor) const;

private:
  llvm::StringMap<llvm::BitVector> trips;
};

} // namespace gptc::gpt
