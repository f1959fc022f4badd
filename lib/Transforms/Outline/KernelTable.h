// Keeps one definition of each distinct kernel.
#pragma once

#include "Placement.h"

#include <map>

namespace gptc {

/// A kernel that is not in the module yet, and what to launch it on.
struct PendingLaunch {
  mlir::OwningOpRef<mlir::Operation *> kernel;
  std::string name;
  int64_t rows = 1;
  llvm::SmallVector<Place> inputs, outputs;
  llvm::SmallVector<mlir::Attribute> immediates;
};

/// A key that is equal exactly for structurally equal kernels, since MLIR uniques names, types and
/// attributes. The kernel's symbol must be empty, and `name` is what it is to be called.
std::vector<uintptr_t> fingerprintOf(mlir::Operation *kernel, llvm::StringRef name);

class KernelTable {
public:
  explicit KernelTable(mlir::SymbolTable &symbols) : symbols(symbols) {}

  /// Returns the symbol of the kernel that equals `kernel`. If there is none, inserts `kernel`
  /// before `user`, under `name`, with a number added if that name is taken.
  mlir::StringAttr intern(mlir::OwningOpRef<mlir::Operation *> kernel, llvm::StringRef name,
                          mlir::Operation *user);

private:
  mlir::SymbolTable &symbols;
  std::map<std::vector<uintptr_t>, mlir::StringAttr> byFingerprint;
};

} // namespace gptc
