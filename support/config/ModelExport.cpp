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

static void spellAsGpt2(Json &model, const FamilyKeys &family) {
  const size_t section = std::string_view("model.").size();
  for (const auto &[spelling, canonical] : family.aliases) {
    model[spelling.substr(section)] = model.at(canonical.substr(section));
    model.erase(canonical.substr(section));
  }
  model.erase("bias");
}

static void spellAsRotaryModel(Json &model, int64_t sequence) {
  model["max_position_embeddings"] =
      std::max(model["max_position_embeddings"].get<int64_t>(), sequence);
  model["hidden_act"] = "silu";
  if (model.at("rope_scaling").at("rope_type") == "default")
    model["rope_scaling"] = nullptr;
  // transformers 4.51 uses a sliding window whenever its length is set, even if it is disabled.
  if (!model.value("use_sliding_window", true))
    model["sliding_window"] = nullptr;
  // Even a null here would make transformers take a mistral model for another family.
  if (model.at("layer_types").is_null())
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

/// The family under which transformers will load the model. Any model with experts becomes Mixtral.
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
  if (config.has(keys::model::graph))
    refuse("a model of 'model.graph'");
  if (!config.has(keys::model::numLocalExperts))
    return familyKeys(name);
  if (name != "mixtral" && name != "mistral" && name != "llama")
    refuse(strFormat("a {} model with experts", name));
  if (name == "llama" && (config[keys::model::attentionBias] || config[keys::model::mlpBias]))
    refuse("a model with both experts and biases");
  if (config.is(keys::model::routerSoftmax, "before"))
    refuse("experts whose 'model.router_softmax' is \"before\"");
  return familyKeys("mixtral");
}

/// Rewrites the mixture-of-experts keys, leaving only those that transformers reads.
static void spellExperts(Json &model, const Config &config) {
  const size_t section = std::string_view("model.").size();
  if (!config.has(keys::model::numLocalExperts)) {
    for (const KeyName key : expertKeys)
      model.erase(std::string(key.substr(section)));
    return;
  }
  model["model_type"] = "mixtral";
  // Megatron's load-balancing loss has a different formula, so its coefficient does not carry over.
  if (config.is(keys::model::routerAuxLossConvention, "megatron"))
    for (const char *key : {"router_aux_loss_coef", "output_router_logits"})
      model.erase(key);
  for (const KeyName key : ownExpertKeys)
    model.erase(std::string(key.substr(section)));
  for (const char *key : {"attention_bias", "mlp_bias"})
    model.erase(key);
  // Mixtral has no per-layer list of sliding-window layers.
  if (Json &types = model["layer_types"];
      types.is_array() && std::count(types.begin(), types.end(), "sliding_attention") == 0)
    model["sliding_window"] = nullptr;
  model["layer_types"] = nullptr;
}

std::string huggingFaceConfig(const Config &config, std::optional<int64_t> endOfDocument,
                              Json others, ElementType type) {
  const FamilyKeys &family = exportedFamily(config);
  Json model = parseJson(config.toJson(), "the configuration", JsonComments::Refused).at("model");
  for (const char *key : {"from", "hub_name", "hub_commit", "new_parameters", "initializer",
                          "quantize", "double_quantize", "quantize_skip"})
    model.erase(key);
  spellExperts(model, config);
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
  if (family.name == "gpt2")
    spellAsGpt2(model, family);
  else
    spellAsRotaryModel(model, config[keys::train::seqLen]);

  // These keys refer to the source model's files and tokenizer class.
  for (const char *key :
       {"_name_or_path", "_commit_hash", "transformers_weights", "tokenizer_class"})
    others.erase(key);
  others.update(model);
  return printJson(others, 2) + '\n';
}

Json readGenerationConfig(const std::filesystem::path &file) {
  Json stated = parseJson(fromPythonJson(readConfiguration(file)), file, JsonComments::Refused);
  if (!stated.is_object())
    throw InputError(strFormat("{}: expected a JSON object, found {}", file, stated.type_name()));
  return stated;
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
