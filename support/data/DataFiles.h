// Which files a path in the configuration stands for, and the format of each.
#pragma once

#include <filesystem>
#include <vector>

namespace gptc {

enum class DataFormat { Text, NanoGpt, Llmc, Megatron };

/// "text", "nanoGPT", "llm.c" or "Megatron".
const char *nameOf(DataFormat format);

/// Each file takes a mapping, of which Linux allows a process 65,530, and a run has three sets.
inline constexpr size_t mostDataFiles = 20'000;

struct DataPaths {
  std::vector<std::filesystem::path> paths; ///< Sorted. For Megatron, the .bin files.
  bool isGlob;

  /// Takes a file, a Megatron prefix, or a glob of either. Throws `InputError` for a folder, and
  /// for a glob that matches nothing.
  static DataPaths expand(const std::filesystem::path &path);
};

struct DataFiles {
  DataFormat format;
  std::vector<std::filesystem::path> paths; ///< At least one.

  /// `paths` are those of `source`. Throws `InputError` if one is missing, is not what it seems or
  /// is in no format that gptc reads, or if their formats differ.
  static DataFiles identify(const std::filesystem::path &source,
                            std::vector<std::filesystem::path> paths);
  static DataFiles find(const std::filesystem::path &path) {
    return identify(path, DataPaths::expand(path).paths);
  }
};

} // namespace gptc
