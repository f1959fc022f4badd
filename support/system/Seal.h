// A seal is a marker inside a file that records what kind of output gptc wrote, with a hash of all
// the other bytes: "gptc-seal:KIND:HASH". It goes where the format has room, such as in a comment,
// within the first MiB or the last 256 bytes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace gptc {

/// A seal whose hash is still to be filled in. `kind` is one lowercase word.
std::string blankSeal(std::string_view kind);

/// Fill in the hash of the seal that `bytes` or `file` contains. `sealFile` throws `RunError`.
std::string sealed(std::string bytes);
void sealFile(const std::filesystem::path &file);

struct Seal {
  std::string kind;
  bool intact;

  /// None if the file has no seal. Throws `InputError` if it cannot be read.
  static std::optional<Seal> of(const std::filesystem::path &file);
};

} // namespace gptc
