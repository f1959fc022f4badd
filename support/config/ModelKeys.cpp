// The keys of each family, as transformers reads them.
#include "support/config/ModelKeys.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/ModelRules.h"

#include <algorithm>
#include <cassert>

namespace gptc {

using namespace std::string_literals;

namespace {

FamilyKeys gpt2() {
  return {
      .name = "gpt2",
      .architecture = "GPT2LMHeadModel",
      .defaults = {{keys::model::vocabSize, int64_t{50257}},
                   {keys::model::hiddenSize, int64_t{768}},
                   {keys::model::intermediateSize, {}},
                   {keys::model::numHiddenLayers, int64_t{12}},
                   {keys::model::numAttentionHeads, int64_t{12}},
                   {keys::model::maxPositionEmbeddings, int64_t{1024}},
                   {keys::model::tieWordEmbeddings, true},
                   {keys::model::initializerRange, 0.02},
                   {keys::model::bias, true},
                   {keys::model::activationFunction, "gelu_new"s},
                   {keys::model::layerNormEpsilon, 1e-5},
                   {keys::model::embdPdrop, 0.1},
                   {keys::model::attnPdrop, 0.1},
                   {keys::model::residPdrop, 0.1},
                   {keys::model::scaleAttnWeights, true},
                   {keys::model::bosTokenId, {}},
                   {keys::model::eosTokenId, {}},
                   {keys::model::padTokenId, {}}},
      .dropouts = {keys::model::embdPdrop, keys::model::attnPdrop, keys::model::residPdrop},
      .exportedOnly = {keys::model::padTokenId},
      .aliases = {{"model.n_embd", keys::model::hiddenSize},
                  {"model.n_inner", keys::model::intermediateSize},
                  {"model.n_layer", keys::model::numHiddenLayers},
                  {"model.n_head", keys::model::numAttentionHeads},
                  {"model.n_positions", keys::model::maxPositionEmbeddings}},
      .unsupported = {{"model.scale_attn_by_inverse_layer_idx", false}},
      .finish = finishGpt2,
  };
}

/// The keys of a Llama-style family. `own` adds keys and replaces defaults.
FamilyKeys rotary(std::string_view name, std::string_view architecture, Settings own,
                  Settings assumed = {}) {
  own.insert({{keys::model::vocabSize, int64_t{32000}},
              {keys::model::hiddenSize, int64_t{4096}},
              {keys::model::intermediateSize, int64_t{11008}},
              {keys::model::numHiddenLayers, int64_t{32}},
              {keys::model::numAttentionHeads, int64_t{32}},
              {keys::model::maxPositionEmbeddings, int64_t{2048}},
              {keys::model::tieWordEmbeddings, false},
              {keys::model::initializerRange, 0.02},
              {keys::model::initializer, {}},
              {keys::model::numKeyValueHeads, {}},
              {keys::model::headDim, {}},
              {keys::model::rmsNormEps, 1e-6},
              {keys::model::ropeTheta, 10000.0},
              {keys::model::ropeScalingRopeType, "default"s},
              {keys::model::attentionDropout, 0.0},
              {keys::model::slidingWindow, {}},
              {keys::model::layerTypes, {}},
              {keys::model::bosTokenId, {}},
              {keys::model::eosTokenId, {}},
              {keys::model::padTokenId, {}}});
  FamilyKeys family{
      .name = name,
      .architecture = architecture,
      .defaults = std::move(own),
      .assumed = std::move(assumed),
      .dropouts = {keys::model::attentionDropout},
      .aliases = {{"model.rope_parameters.rope_theta", keys::model::ropeTheta},
                  {"model.rope_scaling.rope_theta", keys::model::ropeTheta},
                  {"model.rope_parameters.type", keys::model::ropeScalingRopeType},
                  {"model.rope_scaling.type", keys::model::ropeScalingRopeType}},
      // The first matching entry applies. Keys that the family supports never reach this list.
      .unsupported = {{"model.hidden_act", "silu"s},
                      {keys::model::attentionBias, name == "qwen2"},
                      {keys::model::mlpBias, false},
                      {"model.clip_qkv"},
                      {keys::model::useSlidingWindow, false},
                      {"model.use_mrope", false},
                      {"model.rope_interleaved", false},
                      {"model.partial_rotary_factor", 1.0},
                      {"model.rope_parameters.partial_rotary_factor", 1.0},
                      {"model.rope_scaling.partial_rotary_factor", 1.0},
                      {"model.rope_parameters", OtherJson{"{}"}},
                      {"model.rope_scaling", OtherJson{"{}"}}},
      .finish = finishRotaryModel,
  };
  for (const char *key : {"rope_type", "factor", "low_freq_factor", "high_freq_factor",
                          "original_max_position_embeddings"}) {
    family.defaults.try_emplace(strFormat("model.rope_scaling.{}", key));
    family.aliases[strFormat("model.rope_parameters.{}", key)] =
        strFormat("model.rope_scaling.{}", key);
  }
  return family;
}

FamilyKeys llama() {
  return rotary("llama", "LlamaForCausalLM",
                {{keys::model::attentionBias, false}, {keys::model::mlpBias, false}});
}

FamilyKeys mistral() {
  return rotary(
      "mistral", "MistralForCausalLM",
      {{keys::model::intermediateSize, int64_t{14336}},
       {keys::model::maxPositionEmbeddings, int64_t{131072}}},
      {{keys::model::numKeyValueHeads, int64_t{8}}, {keys::model::slidingWindow, int64_t{4096}}});
}

FamilyKeys mixtral() {
  FamilyKeys family = rotary("mixtral", "MixtralForCausalLM",
                             {{keys::model::intermediateSize, int64_t{14336}},
                              {keys::model::maxPositionEmbeddings, int64_t{131072}},
                              {keys::model::rmsNormEps, 1e-5},
                              {keys::model::ropeTheta, 1e6},
                              {keys::model::numLocalExperts, int64_t{8}}},
                             {{keys::model::numKeyValueHeads, int64_t{8}}});
  family.aliases["model.num_experts"] = keys::model::numLocalExperts;
  return family;
}

/// The keys of a custom graph. The compiler infers the vocabulary and hidden sizes from the graph.
FamilyKeys graph() {
  return {.name = "graph",
          .architecture = "",
          .defaults = {{keys::model::vocabSize, {}}, {keys::model::hiddenSize, {}}},
          .dropouts = {},
          .aliases = {},
          .unsupported = {},
          .finish = finishGraph};
}

FamilyKeys withExperts(FamilyKeys family) {
  for (const KeyName key : expertKeys)
    family.defaults.try_emplace(key);
  return family;
}

FamilyKeys olmo2() {
  return rotary("olmo2", "Olmo2ForCausalLM",
                {{keys::model::vocabSize, int64_t{50304}},
                 {keys::model::rmsNormEps, 1e-5},
                 {keys::model::attentionBias, false}},
                {{keys::model::padTokenId, int64_t{1}}});
}

FamilyKeys qwen(std::string_view name, std::string_view architecture, Settings own) {
  own.insert({{keys::model::vocabSize, int64_t{151936}},
              {keys::model::intermediateSize, int64_t{22016}},
              {keys::model::maxPositionEmbeddings, int64_t{32768}},
              {keys::model::useSlidingWindow, false},
              {keys::model::maxWindowLayers, int64_t{28}}});
  return rotary(
      name, architecture, std::move(own),
      {{keys::model::numKeyValueHeads, int64_t{32}}, {keys::model::slidingWindow, int64_t{4096}}});
}

FamilyKeys qwen2() { return qwen("qwen2", "Qwen2ForCausalLM", {}); }

FamilyKeys qwen3() {
  return qwen("qwen3", "Qwen3ForCausalLM",
              {{keys::model::headDim, int64_t{128}}, {keys::model::attentionBias, false}});
}

} // namespace

Phase FamilyKeys::phaseOf(const Key &key) const {
  return std::ranges::count(exportedOnly, key.name) != 0 ? Phase::Export : key.phase;
}

const FamilyKeys &familyKeys(std::string_view name) {
  static const FamilyKeys families[] = {
      withExperts(gpt2()),  withExperts(llama()), withExperts(mistral()), withExperts(mixtral()),
      withExperts(olmo2()), withExperts(qwen2()), withExperts(qwen3()),   graph()};
  const auto *family = std::ranges::find(families, name, &FamilyKeys::name);
  assert(family != std::end(families) && "'model.model_type' lists a family without keys");
  return *family;
}

bool isWithin(std::string_view key, std::string_view section) {
  return key.starts_with(section) && (key.size() == section.size() || key[section.size()] == '.');
}

bool isIrrelevantModelKey(std::string_view key) {
  // clang-format off
  static constexpr std::string_view names[] = {
      // Provenance, and how transformers itself stores and runs the model.
      "_name_or_path", "name_or_path", "_commit_hash", "_from_model_config", "_num_labels",
      "architectures", "dtype", "torch_dtype", "transformers_version", "transformers.js_config",
      "is_llama_config", "unsloth_fixed", "unsloth_version", "tokenizer_class", "use_cache",
      "cache_implementation", "attn_implementation", "_attn_implementation",
      "_attn_implementation_autoset", "_flash_attn_2_enabled", "gradient_checkpointing",
      "pretraining_tp", "reorder_and_upcast_attn", "chunk_size_feed_forward", "torchscript",
      "use_bfloat16", "tf_legacy_loss", "output_past", "output_attentions", "output_hidden_states",
      "return_dict",
      // Unused by every family, except one that lists the key in its `defaults`.
      "n_ctx", "max_sequence_length", "max_window_layers", "is_decoder", "tie_encoder_decoder",
      "cross_attention_hidden_size", "sep_token_id", "unk_token_id",
      // Generation.
      "task_specific_params", "prefix", "do_sample", "max_length", "min_length", "temperature",
      "top_k", "top_p", "typical_p", "num_beams", "num_beam_groups", "num_return_sequences",
      "early_stopping", "diversity_penalty", "repetition_penalty", "length_penalty",
      "exponential_decay_length_penalty", "no_repeat_ngram_size", "encoder_no_repeat_ngram_size",
      "bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "decoder_start_token_id",
      "forced_bos_token_id", "forced_eos_token_id", "remove_invalid_values", "output_scores",
      "return_dict_in_generate",
      // Heads for other tasks.
      "id2label", "label2id", "finetuning_task", "problem_type", "n_special",
      "predict_special_tokens", "summary_activation", "summary_first_dropout",
      "summary_proj_to_labels", "summary_type", "summary_use_proj"};
  // clang-format on
  constexpr std::string_view section = "model.";
  return key.starts_with(section) && std::ranges::any_of(names, [&](std::string_view name) {
           return isWithin(key.substr(section.size()), name);
         });
}

Settings assumedModelKeys(const FamilyKeys &family, bool fromScratch) {
  Settings assumed = family.assumed;
  // The default padding id is valid only for the family's own vocabulary. In any other vocabulary
  // that id is an ordinary token, which must be trained.
  if (fromScratch)
    assumed.erase(keys::model::padTokenId);
  return assumed;
}

void completeModel(const FamilyKeys &family, Settings &settings, const std::string &origin) {
  const bool fromScratch = !settings.contains(keys::model::from);
  if (fromScratch) {
    if (const KeyName positions = keys::model::maxPositionEmbeddings;
        family.defaults.contains(positions))
      settings.try_emplace(positions, settings.at(keys::train::seqLen));
    for (const std::string &key : family.dropouts)
      settings.try_emplace(key, 0.0);
  }
  for (const auto &[key, value] : family.defaults)
    if (!isNull(value) && !(fromScratch && key == keys::model::vocabSize))
      settings.try_emplace(key, value);
  if (family.name != "graph" && settings.contains(keys::model::graphSource))
    throw InputError(
        strFormat("{}: 'model.graph' cannot replace the family of a saved model", origin));
  family.finish(settings, origin);
}

} // namespace gptc
