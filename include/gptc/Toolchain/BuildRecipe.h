// What a generated program is compiled with and linked against. `Toolchain` runs a recipe, and
// `--emit source` prints it as CMake, so both build the same executable.
#pragma once

#include "support/contract/Target.h"

#include <string>
#include <vector>

namespace gptc {

struct BuildTarget {
  TargetKind kind = TargetKind::Cpu;
  int sm = 0; ///< The GPU's compute capability, or 0 if it is not known.
  bool severalDevices = false;
};

/// A third-party library, whose location differs between machines.
enum class Package { Mpi, Nccl, CublasLt, BoostContext };

struct BuildRecipe {
  /// Left out of `libraries` by a build that has not found cuDNN.
  static constexpr const char *cudnnLibrary = "gptc-cudnn";

  explicit BuildRecipe(const BuildTarget &target);

  /// Commands that set the variables `flags` and `libraries`, for cmake/Emitted.cmake.
  std::string toCMake() const;

  std::vector<std::string> flags;
  /// gptc's libraries in link order, except the library with `main`.
  std::vector<std::string> libraries;
  std::vector<Package> packages;
};

} // namespace gptc
