// Keeps executables, so that only a change to the program compiles again.
#pragma once

#include "gptc/Planner/Target.h"
#include "support/system/Files.h"

#include <filesystem>

namespace gptc {

/// The name of the file that stands for `text`.
std::string cacheName(const std::string &text);

/// Waits until no other process holds `path`, so that of a launcher's ranks only one does a piece
/// of work. The cache is right without this, so a file system that has no locks is no error.
class CacheLock {
public:
  explicit CacheLock(const std::filesystem::path &path);
  ~CacheLock();

private:
  std::filesystem::path path;
  Descriptor file;
};

/// The executable for `config`'s compile-time keys, built unless the cache has it. Settles
/// `config`'s `auto`s as that executable has them.
std::filesystem::path findOrBuild(Config &config, const Target &target);

} // namespace gptc
