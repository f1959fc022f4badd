// Reads a config.json, and finds its family and its text model.
#include "support/config/ModelFolder.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/AdapterFolder.h"

namespace gptc {

namespace fs = std::filesystem;
using Json = nlohmann::json;

namespace {

constexpr const char *tieKey = "tie_word_embeddings";

/// Removes the text model's section from the keys of a larger model, and returns it with the keys
/// that the larger model decides.
Json takeTextPart(Json &whole, const fs::path &file) {
  const char *textPartKey = ModelFolder::textPartKey;
  Json text = whole.value(textPartKey, Json());
  if (text.is_null())
    text = Json::object();
  if (!text.is_object())
    throw InputError(strFormat("{}: '{}' must be an object of keys", file, textPartKey));
  whole.erase(textPartKey);
  for (const char *key :
       {"model_type", tieKey, "eos_token_id", "quantization_config", "transformers_weights"}) {
    if (!whole.value(key, Json()).is_null())
      text[key] = whole[key];
    whole.erase(key);
  }
  return text;
}

} // namespace

ModelFolder::ModelFolder(const fs::path &path) {
  if (std::error_code error; fs::is_directory(path, error))
    folder = path;
  if (!folder.empty() && AdapterFolder::isOne(folder))
    throw InputError(strFormat("{} describes a PEFT adapter; to train it further, name it in "
                               "'lora.from'. For a model, merge it with 'gptc export'",
                               folder / AdapterFolder::configName));
  file = folder.empty() ? path : folder / configName;
  if (!folder.empty() && !isPresent(file) && isPresent(folder / graphName)) {
    file = folder / graphName;
    config = Json::object();
    return;
  }
  config = parsePythonObject(readConfiguration(file), file, JsonComments::Allowed);
  const FamilyKeys *own = familyIfKnown();
  if (!own)
    return;
  if (!own->textPart.empty())
    config = takeTextPart(outer = config, file);
  for (const std::string &key : own->disregarded)
    config.erase(key);
}

const FamilyKeys *ModelFolder::familyIfKnown() const {
  const Json type = config.value("model_type", Json());
  return type.is_string() ? findFamily(type.get<std::string>()) : nullptr;
}

const FamilyKeys &ModelFolder::family() const {
  const KeyName key = keys::model::modelType;
  if (file.filename() == graphName)
    throw InputError(strFormat("{} is the export of a graph; use it in a configuration, with '{}' "
                               "set to it and '{}' to {}",
                               folder, keys::model::from, keys::model::graph, file));
  if (config.value("model_type", Json()).is_null())
    throw InputError(strFormat(
        "{}: 'model_type' is missing; 'model.from' needs a Hugging Face config.json", file));
  const Json &type = config["model_type"];
  const SettingValue name =
      type.is_string() ? SettingValue(type.get<std::string>()) : OtherJson{printJson(type)};
  return familyKeys(std::get<std::string>(checkValue(*findKey(key), key, name, {file, {}})));
}

bool ModelFolder::isTied() const {
  const FamilyKeys *own = familyIfKnown();
  const bool usual = own && own->hasDefault(keys::model::tieWordEmbeddings) &&
                     std::get<bool>(own->defaults.at(keys::model::tieWordEmbeddings));
  return config.value(tieKey, Json(usual)) == true;
}

} // namespace gptc
