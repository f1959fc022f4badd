#include "support/config/ModelFolder.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"
#include "support/config/AdapterFolder.h"
#include "support/config/ExpertFiles.h"
#include "support/config/ModelRules.h"
#include "support/contract/Adapters.h"
#include "support/contract/RunFiles.h"
#include "support/tensors/Nf4Files.h"
#include "support/tensors/ScaledBlocks.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace gptc {

namespace fs = std::filesystem;
using Json = nlohmann::json;

namespace {

constexpr const char *tieKey = "tie_word_embeddings";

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
  if (family.name == "mixtral")
    keys.assign(std::begin(ownExpertKeys), std::end(ownExpertKeys));
  else if (!has(".experts."))
    keys.assign(std::begin(expertKeys), std::end(expertKeys));
  if (has("ln_f.bias"))
    keys.emplace_back(keys::model::bias);
  return keys;
}

void settleRotaryKeys(Json &keys, const Json &config) {
  // If `rope_scaling` is set, transformers 4 and 5 both ignore `rope_parameters`.
  if (const auto scaling = keys.find("rope_scaling"); scaling != keys.end() && !scaling->empty())
    keys.erase("rope_parameters");
  // Only transformers 5 lets this top-level key override the key of the same name in the scaling
  // section. Store it under the section's other name, so that the two values must agree.
  const char *context = "original_max_position_embeddings";
  const auto isScaled = [&](const char *section) {
    return keys.contains(section) && keys[section].contains("low_freq_factor");
  };
  if (config.contains(context) && isScaled("rope_scaling"))
    keys["rope_parameters"] = {{context, config[context]}};
  else if (config.contains(context) && isScaled("rope_parameters"))
    keys["rope_scaling"] = {{context, config[context]}};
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

constexpr const char *embeddingNames[] = {"model.embed_tokens.weight", "embed_tokens.weight",
                                          "transformer.wte.weight", "wte.weight"};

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
  config = parseJson(fromPythonJson(readConfiguration(file)), file, JsonComments::Allowed);
  if (!config.is_object())
    throw InputError(strFormat("{}: expected a JSON object, found {}", file, config.type_name()));
}

const FamilyKeys &ModelFolder::family() const {
  const KeyName key = keys::model::modelType;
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
  settleRotaryKeys(keys, config);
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
  return layer;
}

Json ModelFolder::otherKeys() const {
  Json others = Json::object();
  for (const auto &item : config.items())
    if (!concerns(family(), item.key()))
      others[item.key()] = item.value();
  return others;
}

bool ModelFolder::isTied() const {
  return config.value(tieKey, Json(config.value("model_type", Json()) == "gpt2")) == true;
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

TensorFiles ModelFolder::tensors() const {
  const fs::path path = weights();
  TensorFiles files =
      path.extension() == ".json" ? TensorFiles::indexed(path) : TensorFiles::single(path);
  const Json type = config.value("model_type", Json());
  findSavedNf4(files, /*transposed=*/type == "gpt2");
  readExpertFiles(files, type.is_string() ? type.get<std::string>() : "");
  if (const auto block = findFp8Block(config, file))
    expandFp8(files, block->first, block->second);
  // With tied weights, a file may store only the head instead of the embedding.
  if (isTied() && files.shapes().contains(headName) && !findEmbedding(files))
    files.divide(headName,
                 {type == "gpt2" ? "transformer.wte.weight" : "model.embed_tokens.weight"},
                 files.shapes().at(headName));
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
  return std::ranges::count(embeddingNames, tensor) != 0;
}

std::optional<std::string> findEmbedding(const TensorFiles &files) {
  for (const char *name : embeddingNames)
    if (files.shapes().contains(name))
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
