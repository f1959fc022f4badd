// Rewrites an entry point as one tensor rank's share of it.
#pragma once

#include "mlir/IR/SymbolTable.h"

namespace gptc {

/// The states must have been split; `entry` still has the whole types. Returns false if it has no
/// tokens to split by.
bool propagateShardings(mlir::Block &entry, const mlir::SymbolTable &symbols, int64_t ranks);

} // namespace gptc
