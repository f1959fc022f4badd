// A seal is a word within a file that says what gptc wrote there, with a hash of all the other
// bytes: "gptc-seal:KIND:HASH". It lies where the format has room, such as in a comment, within the
// first MiB or the last 256 bytes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace gptc {

/// A seal whose hash is still to be filled in. `kind` is one lowercase word.
std::string blankSeal(std::string_view kind);

/// Both fill in the hash of the seal that the bytes hold. The second throws `RunError`.
std::string sealed(std::string bytes);
void sealFile(const std::filesystem::path &file);

struct Seal {
  std::string kind;
  bool intact;

  /// None if the file has no seal. Throws `InputError` if it cannot be read.
  static std::optional<Seal> of(const std::filesystem::path &file);
};

} // namespace gptc
