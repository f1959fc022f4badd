#include "support/run/SourceFiles.h"

#include "support/config/ModelFolder.h"
#include "support/data/Selection.h"
#include "support/run/Decoding.h"
#include "support/system/Files.h"
#include "support/text/TokenizerFiles.h"
#include "support/weights/ChatTokenizer.h"
#include "support/weights/RunFolder.h"

#include <algorithm>
#include <fnmatch.h>

namespace gptc {

namespace fs = std::filesystem;

namespace {

/// Whether a file must not be copied, because it is private or would be stale beside new weights.
bool isExcludedFromCopy(const std::string &name) {
  static constexpr const char *patterns[] = {
      // clang-format off
      ".*", "*.safetensors", "*.bin", "*.pt", "*.pth", "*.ckpt", "*.h5", "*.msgpack", "*.ot",
      "*.onnx", "*.onnx_data", "*.gguf", "*.tflite", "*.npz", "*.index.json", "*.partial",
      "trainer_state.json", "*_results.json", "events.out.tfevents.*", "*.log", "*.out", "*.jsonl",
      "*.parquet", "*.arrow", "*.csv", "*.tsv", "*.npy", "*.idx", "*.pkl", "*.zip", "*.tar",
      "*.tgz", "*.gz", "*.zst", "*.xz", "*.bz2"
      // clang-format on
  };
  return std::ranges::any_of(
      patterns, [&](const char *pattern) { return ::fnmatch(pattern, name.c_str(), 0) == 0; });
}

void copyFile(const fs::path &from, const fs::path &to) {
  makeFolder(to.parent_path());
  writeFileAtomically(to, MappedFile(from).bytes());
}

bool hasTokenizer(const fs::path &folder, const Tokenizer &tokenizer) {
  try {
    const std::optional<Tokenizer> own = Tokenizer::findIn(folder);
    return own && own->fingerprint() == tokenizer.fingerprint();
  } catch (const InputError &) {
    return false;
  }
}

} // namespace

void copyModelFiles(const fs::path &from, const fs::path &to,
                    const std::function<bool(const std::string &)> &wanted) {
  constexpr uintmax_t largest = 64 << 20;
  for (const fs::path &file : listFolder(from)) {
    const std::string name = file.filename();
    std::error_code error;
    if (isExcludedFromCopy(name) || !wanted(name))
      continue;
    if (name == chatTemplatesFolder)
      copyModelFiles(file, to / name,
                     [](const std::string &each) { return each.ends_with(".jinja"); });
    else if (fs::is_regular_file(file, error) && fs::file_size(file, error) <= largest)
      copyFile(file, to / name);
  }
}

void copySourceFiles(const fs::path &from, const fs::path &to) {
  if (isPresent(from / runFiles::generation))
    copyFile(from / runFiles::generation, to / runFiles::generation);
  copyModelFiles(from / runFiles::source, to / runFiles::source,
                 [](const std::string &) { return true; });
}

void keepChatSettings(const Config &config, const ConversationNotes &notes, const fs::path &run) {
  if (!notes.endTokens.empty())
    addEndTokens(run, config, notes.endTokens);
  if (notes.chatTemplate.empty() || notes.chatTemplate == ChatTokenizer(run).chatTemplate())
    return;
  makeFolder(run / runFiles::source);
  fs::remove_all(run / runFiles::source / chatTemplatesFolder);
  writeFileAtomically(run / runFiles::source / ChatTokenizer::templateName, notes.chatTemplate);
}

void keepSourceFiles(const Config &config, const std::optional<Tokenizer> &tokenizer,
                     const fs::path &run) {
  if (!config.has(keys::model::from))
    return;
  const fs::path from = config[keys::model::from], kept = run / runFiles::source;
  if (std::error_code error; !fs::is_directory(from, error)) {
    if (from.extension() == ".json")
      copyFile(from, kept / ModelFolder::configName);
    return;
  }

  std::set<FileId> data;
  for (const std::vector<DataEntry> &set : selectData(config, run))
    for (const DataEntry &entry : set)
      for (const fs::path &file : entry.files.paths)
        data.insert(FileId::of(file));
  const fs::path files = isPresent(from / runFiles::config) ? from / runFiles::source : from;
  const bool sameTokenizer = !tokenizer || hasTokenizer(from, *tokenizer);
  copyModelFiles(files, kept, [&](const std::string &name) {
    const bool savedAlready =
        name == runFiles::generation ||
        (tokenizer && (name == "tokenizer.json" || name == runFiles::tokenizer ||
                       name == plainTokenizerModule || std::ranges::count(companionFiles, name)));
    return !savedAlready && (sameTokenizer || !isTokenizerFile(name)) &&
           !data.contains(FileId::of(files / name));
  });
  // The template that an earlier run trained with is not among its tokenizer's files.
  if (const fs::path own = files / ChatTokenizer::templateName;
      files != from && sameTokenizer && isPresent(own))
    copyFile(own, kept / ChatTokenizer::templateName);
  if (isPresent(from / runFiles::generation))
    copyFile(from / runFiles::generation, run / runFiles::generation);
}

} // namespace gptc
