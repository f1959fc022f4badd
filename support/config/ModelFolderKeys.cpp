// Turns the keys of a config.json into gptc's `model.*` keys.
#include "support/config/ModelFolder.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"
#include "support/config/ModelRules.h"
#include "support/contract/Adapters.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace gptc {

namespace fs = std::filesystem;
using Json = nlohmann::json;

namespace {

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

} // namespace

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

} // namespace gptc
