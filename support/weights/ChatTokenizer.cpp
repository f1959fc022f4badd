#include "support/weights/ChatTokenizer.h"

#include "support/base/Json.h"
#include "support/base/Utf8.h"
#include "support/config/ModelFolder.h"
#include "support/contract/RunFiles.h"
#include "support/system/CacheFolder.h"
#include "support/system/FileHash.h"
#include "support/text/Export.h"
#include "support/text/Tokenizer.h"
#include "support/text/TokenizerFiles.h"

#include <nlohmann/json.hpp>
#include <utility>

namespace gptc {

namespace fs = std::filesystem;

ChatTokenizer::ChatTokenizer(const fs::path &path) : origin(path) {
  if (std::error_code error; !fs::is_directory(path, error)) {
    addFilesOf(fs::absolute(path).parent_path());
    files[path.filename() == "vocab.json" ? "vocab.json" : "tokenizer.json"] = fs::absolute(path);
    return;
  }
  if (!isPresent(path / runFiles::config)) {
    addFilesOf(path);
    return;
  }
  addFilesOf(path / runFiles::source);
  addFilesOf(path / runFiles::tokenizerFolder);
  // A run keeps the template that it trained with here, if its tokenizer came with another.
  if (const fs::path kept = path / runFiles::source / templateName;
      isPresent(kept) && !isPresent(path / runFiles::source / chatTemplatesFolder))
    useTemplate(kept);
}

void ChatTokenizer::addFilesOf(const fs::path &folder) {
  for (const fs::path &file : listFolder(fs::absolute(folder))) {
    const std::string name = file.filename();
    if (name == chatTemplatesFolder)
      for (const fs::path &named : listFolder(file))
        files[fs::path(name) / named.filename()] = named;
    else if (std::error_code error; fs::is_regular_file(file, error) &&
                                    (isTokenizerFile(name) || name == ModelFolder::configName))
      files[name] = file;
  }
}

void ChatTokenizer::useTemplate(const fs::path &file) { ownTemplate = fs::absolute(file); }

std::string ChatTokenizer::readTemplate(const fs::path &file) {
  const std::string bytes = readBounded(file);
  std::string text;
  for (char previous = 0; const char byte : skipByteOrderMark(bytes, file))
    if (std::exchange(previous, byte) != '\r' || byte != '\n')
      text += byte == '\r' ? '\n' : byte;
  return text;
}

std::string ChatTokenizer::chatTemplate() const {
  if (!ownTemplate.empty() || files.contains(templateName))
    return readTemplate(ownTemplate.empty() ? files.at(templateName) : ownTemplate);
  const auto config = files.find("tokenizer_config.json");
  if (config == files.end())
    return "";
  nlohmann::json stated =
      parsePythonObject(readBounded(config->second), config->second)["chat_template"];
  if (stated.is_array())
    for (nlohmann::json named : nlohmann::json(stated))
      if (named.is_object() && named["name"] == "default")
        stated = named["template"];
  return stated.is_string() ? stated.get<std::string>() : "";
}

std::string ChatTokenizer::hash() const {
  std::string hashes = ownTemplate.empty() ? "" : hashFile(ownTemplate);
  for (const auto &[name, file] : files)
    hashes += name + hashFile(file);
  return hashOf(hashes);
}

// A family's tokenizer class may overrule tokenizer.json, as GPT2Tokenizer does SmolLM2's rule for
// digits. With an export's files, a conversation has the ids that it will have when it is served.
std::map<std::string, fs::path> ChatTokenizer::exportedFiles() const {
  const auto config = files.find(ModelFolder::configName);
  NamedFiles exported;
  try {
    exported =
        filesForTransformers(Tokenizer::load(origin).codec(),
                             config == files.end() ? origin : config->second.parent_path(), 1);
  } catch (const UnsupportedTokenizer &) {
    return {};
  }
  std::map<std::string, fs::path> written;
  for (const auto &[name, bytes] : exported) {
    written[name] = cacheFolder("tokens") / (hashOf(bytes) + ".tokenizer");
    writeFileAtomically(written[name], bytes);
  }
  return written;
}

nlohmann::json ChatTokenizer::request() const {
  nlohmann::json request{{"model", origin.native()}, {"files", nlohmann::json::object()}};
  std::map<std::string, fs::path> chosen = exportedFiles();
  chosen.insert(files.begin(), files.end());
  for (const auto &[name, file] : chosen)
    request["files"][name] = file.native();
  if (!ownTemplate.empty())
    request["chat_template"] = ownTemplate.native();
  return request;
}

} // namespace gptc
