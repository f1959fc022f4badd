// The canonical keys are transformers 4's, so little has to change.
#include "support/ModelExport.h"

#include "support/Error.h"
#include "support/Format.h"
#include "support/Json.h"
#include "support/ModelKeys.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace gptc {

using Json = nlohmann::json;

/// Null if `ids`, which is one id or a list, has none that the vocabulary has.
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

/// Each is written even if it is null, or transformers would take the family's default.
static void settleSpecialTokens(Json &model, std::optional<int64_t> endOfDocument) {
  const int64_t vocabulary = model.at("vocab_size");
  if (model["pad_token_id"] == -1)
    model["pad_token_id"] = vocabulary - 1;
  for (const char *key : {"bos_token_id", "eos_token_id", "pad_token_id"})
    model[key] = withinVocabulary(model[key], vocabulary);
  if (!endOfDocument || !model["eos_token_id"].is_null())
    return;
  model["eos_token_id"] = withinVocabulary(*endOfDocument, vocabulary);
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

static void spellAsRotaryModel(Json &model) {
  model["hidden_act"] = "silu";
  if (model.at("rope_scaling").at("rope_type") == "default")
    model["rope_scaling"] = nullptr;
  // transformers 4.51 slides whenever there is a length, even if the window is off.
  if (!model.value("use_sliding_window", true))
    model["sliding_window"] = nullptr;
  // Even a null here would make transformers take a mistral model for another family.
  if (model.at("layer_types").is_null())
    model.erase("layer_types");
}

/// What transformers 5 asks of llama alone.
static void suitLlama(Json &model, const Config &config) {
  // With weights to load, the deviation no longer matters.
  model["initializer_range"] = std::min(config.number("model.initializer_range"), 1.0);
  const int64_t width = config.integer("model.hidden_size");
  const int64_t heads = config.integer("model.num_attention_heads");
  if (width % heads != 0)
    throw InputError(concat("transformers opens no llama model whose 'model.num_attention_heads', ",
                            heads, ", does not divide its 'model.hidden_size', ", width,
                            "; a mistral model may have that shape"));
}

std::string huggingFaceConfig(const Config &config, std::optional<int64_t> endOfDocument) {
  const FamilyKeys &family = familyKeys(config.text("model.model_type"));
  Json model = parseJson(config.toJson(), "the configuration", JsonComments::Refused).at("model");
  model.erase("from");
  model["architectures"] = {family.architecture};
  model["dtype"] = model["torch_dtype"] = "float32";
  settleSpecialTokens(model, endOfDocument);
  if (family.name == "llama")
    suitLlama(model, config);
  if (family.name == "gpt2")
    spellAsGpt2(model, family);
  else
    spellAsRotaryModel(model);
  return printJson(model, 2) + '\n';
}

} // namespace gptc
