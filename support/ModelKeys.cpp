// The keys of the gpt2 and llama families, as transformers reads them.
#include "support/ModelKeys.h"

#include "support/Error.h"
#include "support/Format.h"

#include <algorithm>
#include <cassert>

namespace gptc {

using namespace std::string_literals;

namespace {

int64_t integer(const Settings &settings, const std::string &key) {
  return std::get<int64_t>(settings.at(key));
}

void requireMultiple(const Settings &settings, const std::string &whole, const std::string &part,
                     const std::string &origin) {
  if (integer(settings, whole) % integer(settings, part) != 0)
    throw InputError(concat(origin, ": '", part, "' is ", integer(settings, part),
                            ", which does not divide '", whole, "', ", integer(settings, whole),
                            "; change one of them"));
}

void finishGpt2(Settings &settings, const std::string &origin) {
  settings.try_emplace("model.intermediate_size", 4 * integer(settings, "model.hidden_size"));
  requireMultiple(settings, "model.hidden_size", "model.num_attention_heads", origin);
  const int64_t sequence = integer(settings, "train.seq_len");
  const int64_t positions = integer(settings, "model.max_position_embeddings");
  if (sequence > positions)
    throw InputError(concat(origin, ": 'train.seq_len' is ", sequence, ", but the model has only ",
                            positions, " learned positions ('model.max_position_embeddings');",
                            " shorten the sequence"));
}

void finishLlama(Settings &settings, const std::string &origin) {
  const int64_t heads = integer(settings, "model.num_attention_heads");
  settings.try_emplace("model.num_key_value_heads", heads);
  requireMultiple(settings, "model.num_attention_heads", "model.num_key_value_heads", origin);
  if (!settings.contains("model.head_dim")) {
    requireMultiple(settings, "model.hidden_size", "model.num_attention_heads", origin);
    settings["model.head_dim"] = integer(settings, "model.hidden_size") / heads;
  }
  if (const int64_t size = integer(settings, "model.head_dim"); size % 2 != 0)
    throw InputError(concat(origin, ": rotary positions need an even head size, but it is ", size,
                            "; change 'model.head_dim', or the width or the number of heads"));
}

FamilyKeys gpt2() {
  return {
      .name = "gpt2",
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
                   {"model.scale_attn_weights", true}},
      .dropouts = {"model.embd_pdrop", "model.attn_pdrop", "model.resid_pdrop"},
      .aliases = {{"model.n_embd", "model.hidden_size"},
                  {"model.n_inner", "model.intermediate_size"},
                  {"model.n_layer", "model.num_hidden_layers"},
                  {"model.n_head", "model.num_attention_heads"},
                  {"model.n_positions", "model.max_position_embeddings"}},
      .unsupported = {{"model.scale_attn_by_inverse_layer_idx", false}},
      .finish = finishGpt2,
  };
}

FamilyKeys llama() {
  return {
      .name = "llama",
      .defaults = {{"model.vocab_size", int64_t{32000}},
                   {"model.hidden_size", int64_t{4096}},
                   {"model.intermediate_size", int64_t{11008}},
                   {"model.num_hidden_layers", int64_t{32}},
                   {"model.num_attention_heads", int64_t{32}},
                   {"model.max_position_embeddings", int64_t{2048}},
                   {"model.tie_word_embeddings", false},
                   {"model.initializer_range", 0.02},
                   {"model.num_key_value_heads", {}},
                   {"model.head_dim", {}},
                   {"model.rms_norm_eps", 1e-6},
                   {"model.rope_theta", 10000.0},
                   {"model.attention_bias", false},
                   {"model.mlp_bias", false},
                   {"model.attention_dropout", 0.0},
                   {"model.pad_token_id", {}}},
      .dropouts = {"model.attention_dropout"},
      .aliases = {{"model.rope_parameters.rope_theta", "model.rope_theta"}},
      .unsupported = {{"model.hidden_act", "silu"s},
                      {"model.rope_scaling", "default"s},
                      {"model.rope_parameters", "default"s},
                      {"model.rope_interleaved", false},
                      {"model.partial_rotary_factor", 1.0},
                      {"model.sliding_window"}},
      .finish = finishLlama,
  };
}

} // namespace

const FamilyKeys &familyKeys(std::string_view name) {
  static const FamilyKeys families[] = {gpt2(), llama()};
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
      "_name_or_path", "_attn_implementation_autoset", "_num_labels", "architectures", "dtype",
      "torch_dtype", "transformers_version", "transformers.js_config", "is_llama_config",
      "use_cache", "gradient_checkpointing", "pretraining_tp", "reorder_and_upcast_attn", "n_ctx",
      "output_past", "output_attentions", "output_hidden_states", "return_dict", "tokenizer_class",
      "unsloth_fixed", "unsloth_version",
      // Generation. A family that gives `pad_token_id` a meaning has it among its own keys.
      "bos_token_id", "eos_token_id", "pad_token_id", "task_specific_params", "do_sample",
      "max_length",
      // Heads for other tasks.
      "id2label", "label2id", "n_special", "predict_special_tokens", "summary_activation",
      "summary_first_dropout", "summary_proj_to_labels", "summary_type", "summary_use_proj"};
  // clang-format on
  return std::ranges::any_of(
      names, [key](std::string_view name) { return isWithin(key, concat("model.", name)); });
}

void completeModel(const FamilyKeys &family, Settings &settings, const std::string &origin) {
  const bool fromScratch = !settings.contains("model.from");
  if (fromScratch) {
    settings.try_emplace("model.max_position_embeddings", settings.at("train.seq_len"));
    for (const std::string &key : family.dropouts)
      settings.try_emplace(key, 0.0);
  }
  for (const auto &[key, value] : family.defaults)
    if (!isNull(value) && !(fromScratch && key == "model.vocab_size"))
      settings.try_emplace(key, value);
  family.finish(settings, origin);
}

} // namespace gptc
