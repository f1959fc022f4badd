// Writes every file or folder that a user names as an output. Unless forced, it overwrites only
// what gptc wrote itself and nobody has edited since.
#pragma once

#include "support/system/Seal.h"

#include <functional>
#include <span>

namespace gptc {

class Output {
public:
  /// `option` names the path in messages, and `kind` is the kind in the file's seal (see Seal.h).
  /// Throws `InputError` at once if writing there would lose data, so that no work is wasted.
  Output(std::string option, std::filesystem::path path, std::string kind, bool force);

  const std::filesystem::path &path() const { return file; }
  /// The blank seal that the contents must include. `write` or `commit` fills in its hash.
  std::string seal() const { return blankSeal(kind); }

  /// Throws `InputError` if the output's parent folder does not exist.
  const Output &requireFolder() const;
  /// Throws `InputError`, even if forced, if the output is the file `input`, or an existing file in
  /// the folder `input` that is not an earlier output of gptc.
  void protect(const std::filesystem::path &input, std::string_view name) const;

  // Writes the file atomically. Like `commit` and `remove`, checks again that the file may be
  // replaced, and may also throw `RunError`.
  void write(std::string bytes) const;
  /// Seals the finished file `draft`, which must be on the same file system, and moves it into
  /// place.
  void commit(const std::filesystem::path &draft) const;
  void remove() const;

private:
  void requireReplaceable() const;

  std::string option;
  std::filesystem::path file;
  std::string kind;
  bool force;
};

struct FolderOutput {
  std::filesystem::path path;
  bool force;
  /// Whether to write a list of the folder's files and their hashes, which lets a later output
  /// replace them. Without the list, the folder must be new or empty, unless forced.
  bool listed;
  /// Files that would contradict the new output. They are deleted unless it writes them again.
  std::span<const char *const> outdated = {};

  /// `fill` writes into an empty folder, whose files then move into place. If it throws, or if a
  /// file may not be replaced, nothing has changed. Throws `InputError` and `RunError`.
  void write(const std::function<void(const std::filesystem::path &)> &fill) const;
};

} // namespace gptc
