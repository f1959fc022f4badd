// Every file or folder that a user names as an output is written through this. It replaces only
// what gptc wrote itself and nobody has edited since, unless it is forced to.
#pragma once

#include "support/system/Seal.h"

#include <functional>
#include <span>

namespace gptc {

class Output {
public:
  /// `option` names the path in messages, and `kind` is that of its seal. Throws `InputError` if
  /// writing there would lose anything, so that no work is done in vain.
  Output(std::string option, std::filesystem::path path, std::string kind, bool force);

  const std::filesystem::path &path() const { return file; }
  /// What the contents must hold, for `write` or `commit` to fill in.
  std::string seal() const { return blankSeal(kind); }

  /// Throws `InputError` if there is no folder for it.
  const Output &requireFolder() const;
  /// Throws `InputError`, even if forced, if it is the same file as `input`, or a file of that
  /// folder that no earlier output wrote.
  void protect(const std::filesystem::path &input, std::string_view name) const;

  // The file appears whole or not at all. These check once more, and also throw `RunError`.
  void write(std::string bytes) const;
  /// Takes a finished file on the same file system.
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
  /// Whether the folder gets a list of its files with their hashes, by which a later output can
  /// replace them. Without one, only a new or empty folder is taken unless forced.
  bool listed;
  /// Files that would contradict the new ones, and go unless they are written again.
  std::span<const char *const> outdated = {};

  /// `fill` writes into an empty folder, whose files then move into place. If it throws, or if a
  /// file may not be replaced, nothing has changed. Throws `InputError` and `RunError`.
  void write(const std::function<void(const std::filesystem::path &)> &fill) const;
};

} // namespace gptc
