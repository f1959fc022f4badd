// Runs a compiler without showing it any name that a shell could take for a command. nvcc runs its
// stages through one, with the absolute paths of its inputs and of its temporary files.
#pragma once

#include "support/system/ScratchFolder.h"

namespace gptc {

struct CompilerWord {
  enum class Kind {
    Flag,
    Folder, ///< The flag is followed by the path.
    File,   ///< The same, for a file whose own name is gptc's or a library's.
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

  /// For inputs and outputs. It has a plain name, and lasts as long as this.
  const ScratchFolder folder;

  void add(const CompilerWord &word);
  /// Returns whether it succeeded, and what it said.
  std::pair<bool, std::string> run() const;

private:
  /// The folder itself, or a link to it that has a plain name.
  std::filesystem::path plainNameFor(const std::filesystem::path &other);

  std::vector<std::string> words;
};

} // namespace gptc
