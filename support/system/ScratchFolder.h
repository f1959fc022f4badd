// A temporary folder that is deleted when it goes out of scope.
#pragma once

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"

#include <cstdlib>

namespace gptc {

class ScratchFolder {
public:
  /// Its name starts with `prefix`.
  explicit ScratchFolder(const std::string &prefix,
                         const std::filesystem::path &parent = temporaryFolder()) {
    std::string name = parent / (prefix + "-XXXXXX");
    if (!::mkdtemp(name.data()))
      throw RunError(strFormat("cannot write in {}: {}; set TMPDIR to another folder", parent,
                               lastSystemError()));
    folder = name;
  }
  ScratchFolder(const ScratchFolder &) = delete;
  ScratchFolder &operator=(const ScratchFolder &) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  std::filesystem::path operator/(const std::string &name) const { return folder / name; }

  static std::filesystem::path temporaryFolder() {
    const char *chosen = std::getenv("TMPDIR");
    return std::filesystem::absolute(chosen && *chosen ? chosen : "/tmp");
  }

private:
  std::filesystem::path folder;
};

} // namespace gptc
