// Builds generated source into an executable.
#pragma once

#include "gptc/Codegen/Codegen.h"
#include "gptc/Toolchain/BuildRecipe.h"
#include "gptc/Toolchain/CompilerCommand.h"
#include "support/system/Output.h"

#include <filesystem>
#include <vector>

namespace gptc {

class Toolchain {
public:
  /// `main` names the library that supplies `main`. Throws `InputError` if this gptc was built
  /// without what the target needs.
  Toolchain(const BuildTarget &target, bool sanitize, const std::string &main = "gptc-main");

  /// Throws `RunError`, with the compiler's output.
  void build(const ProgramSource &source, const Output &executable) const;

  /// Text that changes whenever the same source would give another executable.
  std::string identity() const;

private:
  void link(const std::filesystem::path &library);
  void link(Package package);

  TargetKind kind;
  int sm = 0; ///< The compute capability that nvcc compiles for.
  std::string compiler;
  std::vector<CompilerWord> flags, linkFlags;
  std::vector<std::filesystem::path> libraries;
};

} // namespace gptc
