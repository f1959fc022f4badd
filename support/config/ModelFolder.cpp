#include "support/config/ModelFolder.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"
#include "support/config/AdapterFolder.h"
#include "support/config/ExpertFiles.h"
#include "support/config/FamilyFiles.h"
#include "support/config/ModelRules.h"
#include "support/contract/Adapters.h"
#include "support/contract/RunFiles.h"
#include "support/tensors/Nf4Files.h"
#include "support/tensors/ScaledBlocks.h"

#include <algorithm>
#include <charconv>
#include <ranges>
#include <set>

namespace gptc {

namespace fs = std::filesystem;
using Json = nlohmann::json;

namespace {

constexpr const char *tieKey = "tie_word_embeddings", *textPartKey = "text_config";

/// Whether the family recognizes a top-level key of config.json, even if only to refuse it.
bool concerns(const FamilyKeys &family, const std::string &name) {
  const std::string section = "model." + name;
  const auto within = [&](std::string_view key) { return isWithin(key, section); };
  return name == "model_type" || std::ranges::any_of(family.defaults | std::views::keys, within) ||
         std::ranges::any_of(family.aliases | std::views::keys, within) ||
         std::ranges::any_of(family.unsupported, within, &UnsupportedKey::name) ||
         std::ranges::any_of(unsupportedKeys(), within, &UnsupportedKey::name);
}

/// Whether `name` looks like a typo of one of the family's keys. Without weights to check against,
/// such a typo would silently leave the default in place.
bool isMisspelling(const FamilyKeys &family, const std::string &name, const Json &config) {
  constexpr size_t longest = 64, section = std::string_view("model.").size();
  const auto resembles = [&](const std::string &key) {
    return !config.contains(key.substr(section)) && editDistance(name, key.substr(section)) <= 1;
  };
  return name.size() < longest && !isIrrelevantModelKey("model." + name) &&
         (std::ranges::any_of(family.defaults | std::views::keys, resembles) ||
          std::ranges::any_of(family.aliases | std::views::keys, resembles));
}

/// The keys to drop from config.json: gptc would read them but transformers would not, and the
/// weights do not confirm them.
std::vector<std::string> keysToIgnore(const FamilyKeys &family, const TensorFiles &files) {
  const auto has = [&](std::string_view part) {
    return std::ranges::any_of(files.shapes() | std::views::keys, [&](const std::string &name) {
      return name.find(part) != std::string::npos;
    });
  };
  std::vector<std::string> keys;
  if (family.hasExperts())
    keys.assign(std::begin(ownExpertKeys), std::end(ownExpertKeys));
  else if (!has(".experts."))
    keys.assign(std::begin(expertKeys), std::end(expertKeys));
  if (has("ln_f.bias"))
    keys.emplace_back(keys::model::bias);
  return keys;
}

/// Removes the text model's section from the keys of a larger model, and returns it with the keys
/// that the larger model decides.
Json takeTextPart(Json &whole, const fs::path &file) {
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

/// The rotary keys that say how an image's positions share a head. Text has one position for all.
Json sectionKeysOf(const Json &config) {
  Json found = Json::object();
  for (const char *section : {"rope_parameters", "rope_scaling"})
    for (const char *key : {"mrope_section", "mrope_interleaved"})
      if (config.contains(section) && config[section].contains(key))
        found[key] = config[section][key];
  return found;
}

void settleRotaryKeys(Json &keys, const Json &config, const FamilyKeys &family) {
  const auto isSet = [&](const char *section) {
    return keys.contains(section) && keys[section].is_object() && !keys[section].empty();
  };
  const bool byLayerType =
      isSet("rope_parameters") && keys["rope_parameters"].contains("full_attention");
  // If `rope_scaling` is set, transformers 4 and 5 both ignore a plain `rope_parameters`.
  if (isSet("rope_scaling") && !byLayerType)
    keys.erase("rope_parameters");
  const Json sections = sectionKeysOf(config);
  for (const char *section : {"rope_scaling", "rope_parameters"}) {
    // In this file, a null leaves the family's scaling, and a section without a type removes it.
    if (keys.contains(section) && keys[section].is_null())
      keys.erase(section);
    if (!isSet(section) || (byLayerType && section == std::string_view("rope_parameters")))
      continue;
    if (!keys[section].contains("type"))
      keys[section].emplace("rope_type", "default");
    for (const auto &item : sections.items())
      keys[section].erase(item.key());
  }
  // Only transformers 5 lets this top-level key override the key of the same name in the scaling
  // section. Store it under another of its names, so that the two values must agree.
  const char *context = "original_max_position_embeddings";
  if (const KeyName key = keys::model::ropeScalingOriginalMaxPositionEmbeddings;
      family.hasDefault(key)) {
    keys.emplace(context, std::get<int64_t>(family.defaults.at(key)));
    return;
  }
  const auto readsContext = [&](const char *section) {
    if (!isSet(section))
      return false;
    const Json type = keys[section].value("rope_type", keys[section].value("type", Json()));
    return type == "llama3" || type == "yarn" || type == "longrope";
  };
  if (!config.contains(context) || family.defaults.contains(keys::model::ropeLocalBaseFreq))
    return;
  if (readsContext("rope_scaling"))
    keys["rope_parameters"] = {{context, config[context]}};
  else if (readsContext("rope_parameters"))
    keys["rope_scaling"] = {{context, config[context]}};
}

/// transformers would ignore a key that only gptc gives the family, so the file is ambiguous.
void refuseExtensions(const Layer &layer, const FamilyKeys &family) {
  const Settings stated = checkLayer(layer, family);
  for (const auto &[key, usual] : family.extensions)
    if (const auto found = stated.find(key);
        found != stated.end() && !isNull(found->second) && found->second != usual)
      throw InputError(strFormat("{}: '{}' is {}, which transformers ignores in a {} model; remove "
                                 "it, and if you mean it, set it in the configuration",
                                 layer.origin.name, key, printValue(found->second), family.name));
}

/// Turns bitsandbytes' description of a saved model into gptc's keys. MXFP4 and FP8 weights need
/// none, since they are expanded as they are read.
void settleQuantization(Json &keys, const fs::path &file) {
  const Json saved = keys.value("quantization_config", Json());
  if (!saved.is_object())
    return;
  const Json method = saved.value("quant_method", Json("bitsandbytes"));
  keys.erase("quantization_config");
  if (method == "mxfp4" || method == "fp8")
    return;
  const Json kind = method != "bitsandbytes" ? method
                    : saved.value("load_in_4bit", Json()) == true
                        ? saved.value("bnb_4bit_quant_type", Json("fp4"))
                        : Json("int8");
  if (kind != "nf4")
    throw InputError(strFormat("{}: 'quantization_config' is {}, and gptc reads only bitsandbytes' "
                               "nf4, mxfp4 and fp8; use the model's unquantized weights, with "
                               "'model.quantize'",
                               file, printJson(kind)));
  keys["quantize"] = kind;
  keys["double_quantize"] = saved.value("bnb_4bit_use_double_quant", Json(false));
  // This is a guess for a plan without the weights. They show what was really left out.
  for (const Json &name : saved.value("llm_int8_skip_modules", Json()))
    if (name.is_string() && name.get<std::string>().starts_with("model.layers.") &&
        name.get<std::string>().find_first_of("*?[\\") == std::string::npos)
      keys["quantize_skip"].push_back(name);
}

/// The blocks' matrices that the files hold unquantized. A module that is so in every layer is
/// named by its last component.
std::set<std::string> findUnquantized(const TensorFiles &files) {
  const auto lastOf = [](const std::string &module) {
    return module.substr(module.rfind('.') + 1);
  };
  std::set<std::string> quantized, plain, names;
  for (const auto &[name, shape] : files.shapes()) {
    const std::string module = moduleOfTensor(name);
    if (files.nf4SourceOf(name))
      quantized.insert(lastOf(module));
    else if (shape.size() == 2 && name != module && name.find_first_of("0123456789") != name.npos)
      plain.insert(module);
  }
  for (const std::string &module : plain)
    names.insert(quantized.contains(lastOf(module)) ? module : lastOf(module));
  return names;
}

/// The rows and columns of each block of FP8 weights, or nothing if the weights are not FP8.
std::optional<std::pair<int64_t, int64_t>> findFp8Block(const Json &config, const fs::path &file) {
  const Json saved = config.value("quantization_config", Json());
  if (!saved.is_object() || saved.value("quant_method", Json()) != "fp8")
    return std::nullopt;
  const Json block = saved.value("weight_block_size", Json());
  if (block.is_null())
    return std::pair(128, 128);
  const auto isSize = [](const Json &size) {
    return size.is_number_unsigned() && size > 0 && size <= INT32_MAX;
  };
  if (!block.is_array() || block.size() != 2 || !isSize(block[0]) || !isSize(block[1]))
    throw InputError(strFormat("{}: 'quantization_config.weight_block_size' is {}, expected two "
                               "positive whole numbers",
                               file, printJson(block)));
  return block.get<std::pair<int64_t, int64_t>>();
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
  config = parseJson(fromPythonJson(readConfiguration(file)), file, JsonComments::Allowed);
  if (!config.is_object())
    throw InputError(strFormat("{}: expected a JSON object, found {}", file, config.type_name()));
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

Layer ModelFolder::keys() const {
  const FamilyKeys &own = family();
  if (config.contains("from"))
    throw InputError(
        strFormat("{}: 'from' is no key of a Hugging Face config.json; remove it", file));
  Json keys;
  for (const auto &item : config.items())
    if (concerns(own, item.key()) || (folder.empty() && isMisspelling(own, item.key(), config)))
      keys[item.key()] = item.value();
  settleRotaryKeys(keys, config, own);
  settleQuantization(keys, file);

  Layer layer{parseSettings(printJson({{"model", keys}}), file), {file, file.parent_path()}};
  if (const std::optional<TensorFiles> files = tensorsIfAny()) {
    for (const std::string &key : keysToIgnore(own, *files))
      layer.settings.erase(key);
    if (keys.contains("quantize"))
      layer.settings[keys::model::quantizeSkip] = OtherJson{printJson(findUnquantized(*files))};
    if (isTied() && hasOwnHead(*files))
      layer.settings[keys::model::tieWordEmbeddings] = false;
  }
  refuseExtensions(layer, own);
  return layer;
}

Json ModelFolder::otherKeys() const {
  Json others = Json::object();
  for (const auto &item : config.items())
    if (!concerns(family(), item.key()))
      others[item.key()] = item.value();
  if (const Json sections = sectionKeysOf(config); !sections.empty())
    others["rope_parameters"] = sections;
  if (outer.is_null())
    return others;
  Json whole = outer;
  whole[textPartKey] = others;
  return whole;
}

bool ModelFolder::isTied() const {
  const FamilyKeys *own = familyIfKnown();
  const bool usual = own && own->hasDefault(keys::model::tieWordEmbeddings) &&
                     std::get<bool>(own->defaults.at(keys::model::tieWordEmbeddings));
  return config.value(tieKey, Json(usual)) == true;
}

fs::path ModelFolder::weights() const {
  if (const Json named = config.value("transformers_weights", Json()); !named.is_null()) {
    if (!named.is_string() || !staysInFolder(named))
      throw InputError(
          strFormat("{}: 'transformers_weights' is {}, which is not a file of this folder", file,
                    printJson(named)));
    return folder / named.get<std::string>();
  }
  for (const char *name : {runFiles::weights, runFiles::weightsIndex})
    if (isPresent(folder / name))
      return folder / name;
  const bool pickled =
      isPresent(folder / "pytorch_model.bin") || isPresent(folder / "pytorch_model.bin.index.json");
  throw InputError(strFormat("the weights are missing: {} has no {}; {}", folder, runFiles::weights,
                             pickled ? "convert pytorch_model.bin to safetensors"
                                     : "for random weights, set 'model.from' to its config.json"));
}

TensorFiles ModelFolder::allTensors() const {
  const fs::path path = weights();
  TensorFiles files =
      path.extension() == ".json" ? TensorFiles::indexed(path) : TensorFiles::single(path);
  const FamilyKeys *own = familyIfKnown();
  findSavedNf4(files, own && own->files.transposed);
  readExpertFiles(files, own ? own->name : "");
  if (const auto block = findFp8Block(config, file))
    expandFp8(files, block->first, block->second);
  // With tied weights, a file may store only the head instead of the embedding.
  if (isTied() && files.shapes().contains(headName) && !findEmbedding(files))
    files.divide(headName, {(own ? own->files : FileLayout()).embedding},
                 files.shapes().at(headName));
  if (own)
    adoptOwnNames(files, *own);
  return files;
}

bool ModelFolder::isOtherTensor(const std::string &name) const {
  const FamilyKeys *own = familyIfKnown();
  if (!own)
    return false;
  if (own->files.predictionLayers) {
    const Json layers =
        config.value("num_hidden_layers",
                     Json(std::get<int64_t>(own->defaults.at(keys::model::numHiddenLayers))));
    const Json more = config.value("num_nextn_predict_layers", Json(1));
    constexpr std::string_view start = "model.layers.";
    if (int64_t layer = -1;
        name.starts_with(start) && layers.is_number() && more.is_number() &&
        std::from_chars(name.data() + start.size(), name.data() + name.size(), layer).ec ==
            std::errc())
      return layer >= layers &&
             static_cast<double>(layer) < layers.get<double>() + more.get<double>();
  }
  return std::ranges::any_of(own->files.others,
                             [&](const std::string &start) { return name.starts_with(start); });
}

TensorFiles ModelFolder::tensors() const {
  TensorFiles files = allTensors();
  for (const auto &[name, shape] : TensorShapes(files.shapes()))
    if (isOtherTensor(name))
      files.hide(name);
  return files;
}

TensorFiles ModelFolder::otherTensors() const {
  TensorFiles files = allTensors();
  for (const auto &[name, shape] : TensorShapes(files.shapes()))
    if (!isOtherTensor(name))
      files.hide(name);
  return files;
}

std::optional<TensorFiles> ModelFolder::tensorsIfAny() const {
  try {
    return folder.empty() ? std::nullopt : std::optional(tensors());
  } catch (const InputError &) {
    return std::nullopt;
  }
}

bool ModelFolder::hidesHead() const { return isTied() && hasOwnHead(tensors()); }

bool isEmbeddingName(std::string_view tensor) {
  return std::ranges::any_of(allFamilies(), [&](const FamilyKeys &family) {
    // Files may leave the family's prefix out.
    const std::string &name = family.files.embedding;
    return tensor == name || tensor == name.substr(name.rfind('.', name.rfind('.') - 1) + 1);
  });
}

std::optional<std::string> findEmbedding(const TensorFiles &files) {
  for (const std::string &name : files.shapes() | std::views::keys)
    if (isEmbeddingName(name))
      return name;
  return std::nullopt;
}

bool hasOwnHead(const TensorFiles &files) {
  const std::optional<std::string> embedding = findEmbedding(files);
  const auto head = files.shapes().find(ModelFolder::headName);
  if (!embedding || head == files.shapes().end())
    return false;
  if (head->second != files.shapes().at(*embedding))
    return true;
  const Rectangle whole = Rectangle::whole(head->second);
  std::vector<float> ofHead, ofEmbedding;
  for (int64_t row = 0; whole.size() > 0 && row < whole.rows && ofHead == ofEmbedding;
       row += whole.bandRows()) {
    const Rectangle band{row, std::min(whole.bandRows(), whole.rows - row), 0, whole.columns};
    ofHead.resize(band.size());
    ofEmbedding.resize(band.size());
    files.read(head->first, band, ofHead);
    files.read(*embedding, band, ofEmbedding);
  }
  return ofHead != ofEmbedding;
}

} // namespace gptc
