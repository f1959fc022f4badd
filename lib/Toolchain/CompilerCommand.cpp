#include "gptc/Toolchain/CompilerCommand.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Program.h"

#include <unistd.h>

namespace fs = std::filesystem;

namespace gptc {

static bool isPlain(const fs::path &path) {
  return llvm::all_of(path.native(), [](char each) {
    return llvm::isAlnum(each) || llvm::StringRef("/_.+-").contains(each);
  });
}

static fs::path plainTemporaryFolder() {
  std::error_code error;
  const fs::path usual = fs::weakly_canonical(ScratchFolder::temporaryFolder(), error);
  return !error && isPlain(usual) ? usual : "/tmp";
}

CompilerCommand::CompilerCommand(const std::string &compiler)
    : folder("gptc-build", plainTemporaryFolder()), words{compiler} {}

fs::path CompilerCommand::shellSafePath(const fs::path &other) {
  if (isPlain(other))
    return other;
  fs::path link = folder / strFormat("folder-{}", words.size());
  fs::create_directory_symlink(other, link);
  return link;
}

void CompilerCommand::add(const CompilerWord &word) {
  using enum CompilerWord::Kind;
  if (word.kind == File) {
    words.push_back(strFormat("{}{}", word.flag,
                              shellSafePath(word.path.parent_path()) / word.path.filename()));
  } else if (word.kind != RunPath || isPlain(word.path)) {
    words.push_back(strFormat("{}{}", word.flag, shellSafePath(word.path)));
  } else {
    // In a file of options, a backslash makes the next character stand for itself.
    std::string escaped;
    for (const char each : strFormat("{}{}", word.flag, word.path))
      escaped += {'\\', each};
    const fs::path file = folder / strFormat("option-{}", words.size());
    OutputFile(file).write(escaped);
    words.push_back(strFormat("@{}", file));
  }
}

std::pair<bool, std::string> CompilerCommand::run() const {
  const std::string log = folder / "log", temporary = strFormat("TMPDIR={}", folder / "");
  std::vector<llvm::StringRef> environment{temporary};
  for (char **variable = environ; *variable; ++variable)
    if (!llvm::StringRef(*variable).starts_with("TMPDIR="))
      environment.emplace_back(*variable);
  std::string failure;
  const std::optional<llvm::StringRef> redirects[] = {llvm::StringRef(), log, log};
  const int status =
      llvm::sys::ExecuteAndWait(words.front(), llvm::to_vector_of<llvm::StringRef>(words),
                                environment, redirects, 0, 0, &failure);
  return {status == 0, failure + (isPresent(log) ? readFile(log) : "")};
}

} // namespace gptc
