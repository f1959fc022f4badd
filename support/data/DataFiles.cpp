// Detects a file's format from its index or its header, or failing those from the extension .bin.
#include "support/data/DataFiles.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/data/ConversationFile.h"
#include "support/data/Glob.h"
#include "support/data/LlmcHeader.h"
#include "support/data/MegatronIndex.h"
#include "support/data/Signatures.h"
#include "support/text/ForeignFormats.h"

#include <algorithm>
#include <set>

namespace gptc {

namespace fs = std::filesystem;

const char *nameOf(DataFormat format) {
  constexpr const char *names[] = {"text", "nanoGPT", "llm.c", "Megatron", "conversations"};
  return names[static_cast<int>(format)];
}

[[noreturn]] static void refuseWithoutIndex(const fs::path &binFile, const char *reason) {
  throw InputError(strFormat("{} is missing, and {}; put the index there, or for bare uint16 ids "
                             "use a name such as train.bin, in full",
                             MegatronIndex::pathFor(binFile), reason));
}

static DataFormat formatOf(const fs::path &path) {
  const bool isBin = path.extension() == ".bin";
  const RandomAccessFile file(path);
  if (isBin && isPresent(MegatronIndex::pathFor(path)))
    return DataFormat::Megatron;
  if (readLlmcHeader(path, file.bytes()))
    return DataFormat::Llmc;
  if (ConversationFile::isOne(file.bytes()))
    return DataFormat::Conversations;
  if (needsConversion(path, file.bytes()))
    return DataFormat::Text;
  refuseForeignFormat(path, file.bytes());
  if (!isBin) {
    refuseBareIds(path, file.bytes());
    return DataFormat::Text;
  }
  // Without an index, only the name distinguishes Megatron's .bin files from nanoGPT's.
  if (path.native().ends_with("_document.bin") || path.native().ends_with("_sentence.bin"))
    refuseWithoutIndex(path, "the .bin file is named as Megatron names its own");
  refuseUnlessBareIds(path, file.bytes());
  return DataFormat::NanoGpt;
}

/// A glob for the kind of data that a folder seems to hold.
static fs::path globFor(const fs::path &folder) {
  for (const char *depth : {"*", "**/*"})
    for (const char *extension : {".jsonl", ".txt", ".bin", ".md", ".json", ".parquet"})
      if (fs::path pattern = folder / strFormat("{}{}", depth, extension);
          !expandGlob(pattern).empty())
        return pattern;
  return folder / "**";
}

/// A broken symlink counts as a match, so that it is reported instead of skipped.
static DataPaths match(const fs::path &path) {
  std::error_code error;
  const bool isFolder = fs::is_directory(path, error);
  if (isPresent(path) && !isFolder)
    return {{path}, false};
  const fs::path index = strFormat("{}.idx", path), binFile = strFormat("{}.bin", path);
  if (isPresent(index))
    return {{index}, false};
  if (isFolder)
    throw InputError(strFormat(
        "cannot read {}: expected a file, found a folder; name its files with a glob, such as {}",
        path, globFor(path)));
  if (isPresent(binFile))
    refuseWithoutIndex(binFile, "a path without its extension is a Megatron prefix");
  if (!hasWildcards(path))
    return {{path}, false};
  std::vector<fs::path> paths = expandGlob(path);
  if (paths.empty()) {
    // Try the pattern as Megatron prefixes. Matching the .bin files too exposes any that lacks its
    // index.
    paths = expandGlob(index);
    if (!paths.empty())
      std::ranges::move(expandGlob(binFile), std::back_inserter(paths));
  }
  if (paths.empty())
    throw InputError(strFormat("no file matches {}; check the folder and the pattern", path));
  return {paths, true};
}

DataPaths DataPaths::expand(const fs::path &path) {
  DataPaths found = match(path);
  std::set<std::string> names;
  for (fs::path &file : found.paths) {
    if (file.extension() == ".idx") {
      const MappedFile mustExist(file);
      file.replace_extension(".bin");
    }
    names.insert(file);
  }
  if (names.size() > maxDataFiles)
    throw InputError(strFormat("{} matches {}, and at most {} can be read; merge them into fewer",
                               path, formatCount(ssize(names), "file"), formatCount(maxDataFiles)));
  return {{names.begin(), names.end()}, found.isGlob};
}

DataFiles DataFiles::identify(const fs::path &source, std::vector<fs::path> paths) {
  DataFiles files{formatOf(paths.front()), std::move(paths)};
  for (size_t i = 1; i < files.paths.size(); ++i)
    if (const DataFormat format = formatOf(files.paths[i]); format != files.format)
      throw InputError(strFormat("{} matches files of two formats: {} ({}) and {} ({}); restore a "
                                 "missing header or index, or narrow the pattern",
                                 source, files.paths[0], nameOf(files.format), files.paths[i],
                                 nameOf(format)));
  return files;
}

} // namespace gptc
