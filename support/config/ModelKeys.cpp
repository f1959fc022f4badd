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
      .defaults = {{"model.vocab_size", int64_t{50257}},
                   {"model.hidden_size", int64_t{768}},
                   {"model.intermediate_size", {}},
                   {"model.num_hidden_layers", int64_t{12}},
                   {"model.num_attention_heads", int64_t{12}},
                   {"model.max_position_embeddings", int64_t{1024}},
                   {"model.tie_word_embeddings", true},
                   {"model.initializer_range", 0.02},
                   {"model.bias", true},
                   {"model.activation_function", "gelu_new"s},
                   {"model.layer_norm_epsilon", 1e-5},
                   {"model.embd_pdrop", 0.1},
                   {"model.attn_pdrop", 0.1},
                   {"model.resid_pdrop", 0.1},
                   {"model.scale_attn_weights", true},
                   {"model.bos_token_id", {}},
                   {"model.eos_token_id", {}},
                   {"model.pad_token_id", {}}},
      .dropouts = {"model.embd_pdrop", "model.attn_pdrop", "model.resid_pdrop"},
      .exportedOnly = {"model.pad_token_id"},
      .aliases = {{"model.n_embd", "model.hidden_size"},
                  {"model.n_inner", "model.intermediate_size"},
                  {"model.n_layer", "model.num_hidden_layers"},
                  {"model.n_head", "model.num_attention_heads"},
                  {"model.n_positions", "model.max_position_embeddings"}},
      .unsupported = {{"model.scale_attn_by_inverse_layer_idx", false}},
      .finish = finishGpt2,
  };
}

/// Llama's form. `own` adds keys and replaces defaults.
FamilyKeys rotary(std::string_view name, std::string_view architecture, Settings own,
                  Settings assumed = {}) {
  own.insert({{"model.vocab_size", int64_t{32000}},
              {"model.hidden_size", int64_t{4096}},
              {"model.intermediate_size", int64_t{11008}},
              {"model.num_hidden_layers", int64_t{32}},
              {"model.num_attention_heads", int64_t{32}},
              {"model.max_position_embeddings", int64_t{2048}},
              {"model.tie_word_embeddings", false},
              {"model.initializer_range", 0.02},
              {"model.initializer", {}},
              {"model.num_key_value_heads", {}},
              {"model.head_dim", {}},
              {"model.rms_norm_eps", 1e-6},
              {"model.rope_theta", 10000.0},
              {"model.rope_scaling.rope_type", "default"s},
              {"model.attention_dropout", 0.0},
              {"model.sliding_window", {}},
              {"model.layer_types", {}},
              {"model.bos_token_id", {}},
              {"model.eos_token_id", {}},
              {"model.pad_token_id", {}}});
  FamilyKeys family{
      .name = name,
      .architecture = architecture,
      .defaults = std::move(own),
      .assumed = std::move(assumed),
      .dropouts = {"model.attention_dropout"},
      .aliases = {{"model.rope_parameters.rope_theta", "model.rope_theta"},
                  {"model.rope_scaling.rope_theta", "model.rope_theta"},
                  {"model.rope_parameters.type", "model.rope_scaling.rope_type"},
                  {"model.rope_scaling.type", "model.rope_scaling.rope_type"}},
      // The first match counts, and only for a key that the family does not have.
      .unsupported = {{"model.hidden_act", "silu"s},
                      {"model.attention_bias", name == "qwen2"},
                      {"model.mlp_bias", false},
                      {"model.clip_qkv"},
                      {"model.use_sliding_window", false},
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
    family.defaults.try_emplace(concat("model.rope_scaling.", key));
    family.aliases[concat("model.rope_parameters.", key)] = concat("model.rope_scaling.", key);
  }
  return family;
}

FamilyKeys llama() {
  return rotary("llama", "LlamaForCausalLM",
                {{"model.attention_bias", false}, {"model.mlp_bias", false}});
}

FamilyKeys mistral() {
  return rotary(
      "mistral", "MistralForCausalLM",
      {{"model.intermediate_size", int64_t{14336}},
       {"model.max_position_embeddings", int64_t{131072}}},
      {{"model.num_key_value_heads", int64_t{8}}, {"model.sliding_window", int64_t{4096}}});
}

FamilyKeys mixtral() {
  FamilyKeys family = rotary("mixtral", "MixtralForCausalLM",
                             {{"model.intermediate_size", int64_t{14336}},
                              {"model.max_position_embeddings", int64_t{131072}},
                              {"model.rms_norm_eps", 1e-5},
                              {"model.rope_theta", 1e6},
                              {"model.num_local_experts", int64_t{8}}},
                             {{"model.num_key_value_heads", int64_t{8}}});
  family.aliases["model.num_experts"] = "model.num_local_experts";
  return family;
}

/// The compiler reads the two sizes off the graph.
FamilyKeys graph() {
  return {.name = "graph",
          .architecture = "",
          .defaults = {{"model.vocab_size", {}}, {"model.hidden_size", {}}},
          .dropouts = {},
          .aliases = {},
          .unsupported = {},
          .finish = finishGraph};
}

FamilyKeys withExperts(FamilyKeys family) {
  for (const char *key : expertKeys)
    family.defaults.try_emplace(key);
  return family;
}

FamilyKeys olmo2() {
  return rotary("olmo2", "Olmo2ForCausalLM",
                {{"model.vocab_size", int64_t{50304}},
                 {"model.rms_norm_eps", 1e-5},
                 {"model.attention_bias", false}},
                {{"model.pad_token_id", int64_t{1}}});
}

FamilyKeys qwen(std::string_view name, std::string_view architecture, Settings own) {
  own.insert({{"model.vocab_size", int64_t{151936}},
              {"model.intermediate_size", int64_t{22016}},
              {"model.max_position_embeddings", int64_t{32768}},
              {"model.use_sliding_window", false},
              {"model.max_window_layers", int64_t{28}}});
  return rotary(
      name, architecture, std::move(own),
      {{"model.num_key_value_heads", int64_t{32}}, {"model.sliding_window", int64_t{4096}}});
}

FamilyKeys qwen2() { return qwen("qwen2", "Qwen2ForCausalLM", {}); }

FamilyKeys qwen3() {
  return qwen("qwen3", "Qwen3ForCausalLM",
              {{"model.head_dim", int64_t{128}}, {"model.attention_bias", false}});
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
      // Read by no family, or only by those that have them among their own keys.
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
  // The id is padding only in the family's own vocabulary. In another it is a token to be learnt.
  if (fromScratch)
    assumed.erase("model.pad_token_id");
  return assumed;
}

void completeModel(const FamilyKeys &family, Settings &settings, const std::string &origin) {
  const bool fromScratch = !settings.contains("model.from");
  if (fromScratch) {
    if (const char *positions = "model.max_position_embeddings";
        family.defaults.contains(positions))
      settings.try_emplace(positions, settings.at("train.seq_len"));
    for (const std::string &key : family.dropouts)
      settings.try_emplace(key, 0.0);
  }
  for (const auto &[key, value] : family.defaults)
    if (!isNull(value) && !(fromScratch && key == "model.vocab_size"))
      settings.try_emplace(key, value);
  if (family.name != "graph" && settings.contains("model.graph_source"))
    throw InputError(concat(origin, ": 'model.graph' cannot replace the family of a saved model"));
  family.finish(settings, origin);
}

} // namespace gptc
