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

struct DataFiles {
  DataFormat format;
  std::vector<std::filesystem::path> paths; ///< At least one. For Megatron, the .bin files.

  /// Takes a file, a Megatron prefix, or a glob of either. Throws `InputError` if there is no such
  /// file, if one is not what it seems or in no format that gptc reads, or if their formats differ.
  static DataFiles find(const std::filesystem::path &path);
};

} // namespace gptc
