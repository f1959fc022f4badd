// Runs a compiler with only shell-safe paths. nvcc runs its stages through a shell, passing it the
// absolute paths of its inputs and temporary files.
#pragma once

#include "support/system/ScratchFolder.h"

namespace gptc {

struct CompilerWord {
  enum class Kind {
    Flag,
    Folder, ///< The flag is followed by the path.
    File,   ///< As `Folder`, but for a file whose base name comes from gptc or a library.
    RunPath ///< The flag is for the linker, and the executable keeps the path.
  };

  CompilerWord(std::string flag) : flag(std::move(flag)) {} // NOLINT(*-explicit-*)
  CompilerWord(const char *flag) : flag(flag) {}            // NOLINT(*-explicit-*)
  CompilerWord(Kind kind, std::string flag, std::filesystem::path path)
      : kind(kind), flag(std::move(flag)), path(std::move(path)) {}

  Kind kind = Kind::Flag;
  std::string flag;
  std::filesystem::path path;
};

/// Throws `RunError`.
class CompilerCommand {
public:
  explicit CompilerCommand(const std::string &compiler);

  /// Holds inputs and outputs. Its path is shell-safe, and it lives as long as this object.
  const ScratchFolder folder;

  void add(const CompilerWord &word);
  /// Returns whether the compiler succeeded, and its output.
  std::pair<bool, std::string> run() const;

private:
  /// Returns `other` if its path is shell-safe, and otherwise a link to it whose path is.
  std::filesystem::path shellSafePath(const std::filesystem::path &other);

  std::vector<std::string> words;
};

} // namespace gptc
