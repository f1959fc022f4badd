#include "support/system/Hub.h"

#include "support/base/Format.h"
#include "support/system/Files.h"
#include "support/system/Python.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace gptc {

static bool isHubWord(std::string_view word) {
  return !word.empty() && word.front() != '.' && word.front() != '-' &&
         std::ranges::all_of(word, [](unsigned char letter) {
           return std::isalnum(letter) || letter == '.' || letter == '-' || letter == '_';
         });
}

bool isHubName(const std::string &written, const std::filesystem::path &base) {
  const std::string name = written.substr(0, written.find('@'));
  const size_t slash = name.find('/');
  if (slash == std::string::npos || name.ends_with(".json") || name.ends_with(".safetensors"))
    return false;
  const std::string owner = name.substr(0, slash);
  return isHubWord(owner) && isHubWord(name.substr(slash + 1)) && !written.ends_with('@') &&
         !isPresent(base / (name == written ? owner : written));
}

HubSnapshot downloadFromHub(const std::string &name, HubFiles files) {
  const size_t at = name.find('@');
  const nlohmann::json reply =
      callPython("download",
                 {{"name", name.substr(0, at)},
                  {"revision", at == std::string::npos ? "main" : name.substr(at + 1)},
                  {"weights", files == HubFiles::WithWeights}},
                 strFormat("{} does not exist, and downloading it from the hub", name));
  return {reply.at("folder").get<std::string>(), reply.at("commit")};
}

bool isSnapshotOf(const std::string &name, const std::filesystem::path &folder) {
  std::string repository = name.substr(0, name.find('@'));
  repository.replace(repository.find('/'), 1, "--");
  return folder.parent_path().parent_path().filename() == "models--" + repository;
}

std::filesystem::path localPathOf(const std::string &written, HubFiles files) {
  return isHubName(written) ? downloadFromHub(written, files).folder
                            : std::filesystem::path(written);
}

} // namespace gptc
