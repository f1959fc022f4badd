// Which files a path in the configuration stands for, and the format of each.
#pragma once

#include <filesystem>
#include <vector>

namespace gptc {

enum class DataFormat {
  Text, ///< Plain text or JSON Lines. Until it is prepared, also any other file of records.
  NanoGpt,
  Llmc,
  Megatron,
  Conversations ///< A `ConversationFile`.
};

/// "text", "nanoGPT", "llm.c", "Megatron" or "conversations".
const char *nameOf(DataFormat format);

/// Each file needs a memory mapping. Linux allows 65,530 per process, and a run has three sets.
inline constexpr size_t maxDataFiles = 20'000;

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

  /// Detects the format of `paths`, the expansion of `source`. Throws `InputError` if a file is
  /// missing, does not match its apparent format or is in an unsupported one, or if formats differ.
  static DataFiles identify(const std::filesystem::path &source,
                            std::vector<std::filesystem::path> paths);
  static DataFiles find(const std::filesystem::path &path) {
    return identify(path, DataPaths::expand(path).paths);
  }
};

} // namespace gptc
