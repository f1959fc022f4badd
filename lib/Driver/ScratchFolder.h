// A folder that lasts as long as a scope.
#pragma once

#include "support/Error.h"
#include "support/Format.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"

namespace gptc {

class ScratchFolder {
public:
  /// Its name starts with `prefix`, and unless that is absolute it lies among the temporary files.
  explicit ScratchFolder(const std::string &prefix) {
    llvm::SmallString<128> made;
    if (const std::error_code error = llvm::sys::fs::createUniqueDirectory(prefix, made))
      throw RunError(concat("cannot write ", prefix, ": ", error.message()));
    folder = made.str().str();
  }
  ScratchFolder(const ScratchFolder &) = delete;
  ScratchFolder &operator=(const ScratchFolder &) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  std::filesystem::path operator/(const std::string &name) const { return folder / name; }

private:
  std::filesystem::path folder;
};

} // namespace gptc
