// gptc's canonical model keys are those of transformers 4, so an export changes few of them.
#include "support/config/ModelExport.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/config/ConfigLayers.h"
#include "support/config/ModelKeys.h"
#include "support/config/ModelRules.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace gptc {

using Json = nlohmann::json;

/// Drops the ids outside the vocabulary from `ids` (one id or a list). Null if none remain.
static Json withinVocabulary(const Json &ids, int64_t vocabulary) {
  Json kept = Json::array();
  // Iterating over a number visits that number.
  for (const Json &id : ids)
    if (id >= 0 && id < vocabulary)
      kept.push_back(id);
  if (kept.empty())
    return nullptr;
  return ids.is_array() ? kept : ids;
}

/// Adds `id` to the stop tokens `ids` (one id or a list), unless it is already there.
static void alsoStopOn(Json &ids, const Json &id) {
  if (std::find(ids.begin(), ids.end(), id) != ids.end())
    return;
  if (!ids.is_array())
    ids = Json::array({ids});
  ids.push_back(id);
}

/// Writes each special token id even if it is null, or transformers would use the family's default.
static void settleSpecialTokens(Json &model, std::optional<int64_t> endOfDocument) {
  const int64_t vocabulary = model.at("vocab_size");
  if (model["pad_token_id"] == -1)
    model["pad_token_id"] = vocabulary - 1;
  for (const char *key : {"bos_token_id", "eos_token_id", "pad_token_id"})
    model[key] = withinVocabulary(model[key], vocabulary);
  if (!endOfDocument || *endOfDocument >= vocabulary)
    return;
  if (!model["eos_token_id"].is_null())
    return alsoStopOn(model["eos_token_id"], *endOfDocument);
  model["eos_token_id"] = *endOfDocument;
  if (model["bos_token_id"].is_null())
    model["bos_token_id"] = model["eos_token_id"];
}

static Json::json_pointer pointerTo(std::string_view key) {
  std::string path(key.substr(key.find('.')));
  std::ranges::replace(path, '.', '/');
  return Json::json_pointer(path);
}

static void eraseKey(Json &model, std::string_view key) {
  const Json::json_pointer place = pointerTo(key);
  if (model.contains(place))
    model.at(place.parent_pointer()).erase(place.back());
}

static void respell(Json &model, const FamilyKeys &family) {
  for (const auto &[key, value] : family.alwaysExported)
    model[pointerTo(key)] = Json::parse(printValue(value));
  for (const auto &[canonical, spelling] : family.exportedAs) {
    if (!model.contains(pointerTo(canonical)))
      continue;
    const Json value = model.at(pointerTo(canonical));
    eraseKey(model, canonical);
    model[pointerTo(spelling)] = value;
  }
}

/// Leaves out the keys that only gptc gives the family. Throws if one changes the model.
static void dropExtensions(Json &model, const FamilyKeys &family) {
  for (const auto &[key, usual] : family.extensions) {
    if (const Json value = model.value(pointerTo(key), Json());
        !value.is_null() && value != Json::parse(printValue(usual)))
      throw InputError(
          strFormat("transformers has no class for a {} model whose '{}' is {}; the weights are in "
                    "the model.safetensors of the run or of its checkpoints",
                    family.name, key, printJson(value)));
    eraseKey(model, key);
  }
}

/// `others` are the source model's keys that gptc does not use.
static void spellRotaryKeys(Json &model, const FamilyKeys &family, const Json &others) {
  for (const KeyName key : rotaryScalingKeys)
    if (model.value(pointerTo(key), Json()).is_null())
      eraseKey(model, key);
  Json &scaling = model.at("rope_scaling");
  // transformers 4 refuses this key in LongRoPE, and both derive it.
  if (scaling.at("rope_type") == "longrope" &&
      scaling.at("factor") ==
          std::max(1.0, model.at("max_position_embeddings").get<double>() /
                            scaling.at("original_max_position_embeddings").get<double>()))
    scaling.erase("factor");
  const auto withBase = [](Json section, const Json &base) {
    section["rope_theta"] = base;
    return section;
  };
  if (others.contains("rope_parameters")) {
    // The source's own keys there would be lost if `rope_scaling` replaced the section.
    Json section = withBase(scaling, model.at("rope_theta"));
    section.update(others["rope_parameters"]);
    model.erase("rope_scaling");
    model["rope_parameters"] = section;
  } else if (family.defaults.contains(keys::model::ropeLocalBaseFreq) &&
             !family.hasDefault(keys::model::ropeLocalBaseFreq)) {
    // transformers 5 gives the top-level base only to the layers with full attention.
    const Json local = model.at("rope_local_base_freq");
    const Json sections{
        {"full_attention", withBase(scaling, model.at("rope_theta"))},
        {"sliding_attention",
         withBase({{"rope_type", "default"}}, local.is_null() ? model.at("rope_theta") : local)}};
    model["rope_parameters"] = sections;
    model.erase("rope_local_base_freq");
  }
}

static void spellAsRotaryModel(Json &model, const FamilyKeys &family, const Json &others,
                               int64_t sequence) {
  model["max_position_embeddings"] =
      std::max(model["max_position_embeddings"].get<int64_t>(), sequence);
  if (!family.defaults.contains(keys::model::activationFunction))
    model["hidden_act"] = "silu";
  spellRotaryKeys(model, family, others);
  const bool scaled =
      family.assumed.contains(keys::model::ropeScalingRopeType) ||
      model.value(pointerTo(keys::model::ropeScalingRopeType), "default") != "default";
  respell(model, family);
  if (!scaled && model.contains("rope_scaling"))
    model["rope_scaling"] = nullptr;
  // transformers 4.51 uses a sliding window whenever its length is set, even if it is disabled.
  if (!model.value("use_sliding_window", true))
    model["sliding_window"] = nullptr;
  // Even a null here would make transformers take a mistral model for another family.
  if (model.value("layer_types", Json()).is_null())
    model.erase("layer_types");
}

/// Applies the constraints that transformers 5 puts only on llama models.
static void suitLlama(Json &model, const Config &config) {
  // Clamping is harmless: the initializer's standard deviation is unused when weights are loaded.
  model["initializer_range"] = std::min(config[keys::model::initializerRange], 1.0);
  const int64_t width = config[keys::model::hiddenSize];
  const int64_t heads = config[keys::model::numAttentionHeads];
  if (width % heads != 0)
    throw InputError(
        strFormat("transformers opens no llama model whose 'model.num_attention_heads', {}, does "
                  "not divide its 'model.hidden_size', {}; a mistral model may have that shape",
                  heads, width));
}

/// The family under which transformers will load the model. A dense family with experts becomes
/// Mixtral.
static const FamilyKeys &exportedFamily(const Config &config) {
  const auto refuse = [&](const std::string &what) {
    throw InputError(strFormat(
        "transformers has no class for {}; {}", what,
        config.has(keys::lora::rank) || config.has(keys::model::quantize)
            ? "for the merged weights, train a run of 0 steps without 'lora' and "
              "'model.quantize', whose 'model.from' is this one"
            : "the weights are in the model.safetensors of the run or of its checkpoints"));
  };
  const std::string name = config[keys::model::modelType];
  const FamilyKeys &own = familyKeys(name);
  if (!config.has(keys::model::numLocalExperts))
    return own;
  if (!own.hasExperts() && name != "mistral" && name != "llama")
    refuse(strFormat("a {} model with experts", name));
  if (name == "llama" && (config[keys::model::attentionBias] || config[keys::model::mlpBias]))
    refuse("a model with both experts and biases");
  if (config.is(keys::model::routerSoftmax, "before"))
    refuse("experts whose 'model.router_softmax' is \"before\"");
  if (config.has(keys::model::layerTypes) && !own.hasExperts())
    if (const Strings types = config[keys::model::layerTypes];
        std::ranges::count(types, types.front()) != std::ssize(types))
      refuse("a model with both experts and layers of several types");
  return own.hasExperts() ? own : familyKeys("mixtral");
}

/// Rewrites the mixture-of-experts keys, leaving only those that transformers reads.
static void spellExperts(Json &model, const Config &config, const FamilyKeys &family) {
  if (!config.has(keys::model::numLocalExperts)) {
    for (const KeyName key : expertKeys)
      eraseKey(model, key);
    return;
  }
  model["model_type"] = family.name;
  // Megatron's load-balancing loss has a different formula, so its coefficient does not carry over.
  if (config.is(keys::model::routerAuxLossConvention, "megatron"))
    for (const char *key : {"router_aux_loss_coef", "output_router_logits"})
      model.erase(key);
  for (const KeyName key : ownExpertKeys)
    eraseKey(model, key);
  eraseKey(model, keys::model::routerBiasUpdateRate);
  if (family.name != "mixtral")
    return;
  for (const char *key : {"attention_bias", "mlp_bias"})
    model.erase(key);
  // Mixtral has no per-layer list of sliding-window layers.
  if (Json &types = model["layer_types"];
      types.is_array() && std::count(types.begin(), types.end(), "sliding_attention") == 0)
    model["sliding_window"] = nullptr;
  model["layer_types"] = nullptr;
}

/// Returns the keys of a larger model, with `model` and the source's `text` keys as its text part.
static Json nestTextPart(const Json &model, Json text, const FamilyKeys &family) {
  Json whole;
  for (const char *key : {"model_type", "architectures", "dtype", "torch_dtype",
                          "transformers_version", "tie_word_embeddings", "eos_token_id"})
    whole[key] = model.at(key);
  text.update(model);
  text.erase("architectures");
  text["model_type"] = family.textPart;
  whole["text_config"] = text;
  return whole;
}

std::string huggingFaceConfig(const Config &config, std::optional<int64_t> endOfDocument,
                              Json others, ElementType type) {
  const FamilyKeys &family = exportedFamily(config);
  Json model = parseJson(config.toJson(), "the configuration", JsonComments::Refused).at("model");
  for (const KeyName key : keys::startKeys)
    eraseKey(model, key);
  eraseKey(model, keys::model::initializer);
  spellExperts(model, config, family);
  dropExtensions(model, family);
  model["architectures"] = {family.architecture};
  model["dtype"] = model["torch_dtype"] = type == ElementType::F32   ? "float32"
                                          : type == ElementType::F16 ? "float16"
                                                                     : "bfloat16";
  // If the version is missing or older, transformers mistakes a large vocabulary for Mistral's, and
  // advises changing its pre-tokenizer's regex.
  model["transformers_version"] = "5.0.0";
  settleSpecialTokens(model, endOfDocument);
  if (family.name == "llama")
    suitLlama(model, config);
  if (config.has(keys::model::ropeTheta)) {
    spellAsRotaryModel(model, family,
                       family.textPart.empty() ? others
                                               : others.value("text_config", Json::object()),
                       config[keys::train::seqLen]);
  } else {
    respell(model, family);
    model.erase("bias");
  }

  // These keys refer to the source model's files and tokenizer class.
  for (const char *key :
       {"_name_or_path", "_commit_hash", "transformers_weights", "tokenizer_class"})
    others.erase(key);
  others.update(family.textPart.empty()
                    ? model
                    : nestTextPart(model, others.value("text_config", Json::object()), family));
  return printJson(others, 2) + '\n';
}

Json readGenerationConfig(const std::filesystem::path &file) {
  return parsePythonObject(readConfiguration(file), file);
}

std::string huggingFaceGenerationConfig(const std::filesystem::path &file,
                                        const std::string &modelConfig,
                                        std::optional<int64_t> endOfDocument) {
  std::string text = readConfiguration(file);
  const Json stated = readGenerationConfig(file);
  const Json ends = Json::parse(modelConfig)["eos_token_id"];
  if (!endOfDocument || ends.is_null())
    return text;
  Json settings = stated;
  if (settings["eos_token_id"].is_null())
    settings["eos_token_id"] = ends;
  else if (std::find(ends.begin(), ends.end(), *endOfDocument) != ends.end())
    alsoStopOn(settings["eos_token_id"], *endOfDocument);
  return settings == stated ? text : printJson(settings, 2) + '\n';
}

} // namespace gptc
