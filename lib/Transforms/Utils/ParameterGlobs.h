// Matches a key's globs with the parameters of an unrolled graph.
#pragma once

#include "gptc/Dialect/Gpt/Ops.h"

#include <set>

namespace gptc {

class ParameterGlobs {
public:
  /// `key` is in quotes, for messages.
  ParameterGlobs(mlir::ModuleOp module, llvm::StringRef key, llvm::ArrayRef<std::string> globs);

  /// Whether the globs match the parameter's name, or the names of all its file tensors. Reports an
  /// error if they match only some of those.
  mlir::FailureOr<bool> match(gpt::StateOp parameter);
  /// Reports an error if a glob has matched nothing. `which` says what parameters were tried.
  mlir::LogicalResult requireAllUsed(llvm::StringRef which = "") const;

private:
  bool isNamed(llvm::StringRef name);

  mlir::Location nowhere;
  llvm::StringRef key, optionalPrefix;
  std::vector<std::string> globs, names;
  std::set<std::string> used;
};

} // namespace gptc
