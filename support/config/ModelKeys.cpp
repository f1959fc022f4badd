// Applies a family's keys, which Families.cpp lists.
#include "support/config/ModelKeys.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

#include <algorithm>
#include <cassert>

namespace gptc {

Phase FamilyKeys::phaseOf(const Key &key) const {
  return std::ranges::count(exportedOnly, key.name) != 0 ? Phase::Export : key.phase;
}

bool FamilyKeys::hasDefault(KeyName key) const {
  const auto found = defaults.find(key);
  return found != defaults.end() && !isNull(found->second);
}

const FamilyKeys *findFamily(std::string_view name) {
  const std::span<const FamilyKeys> families = allFamilies();
  const auto family = std::ranges::find(families, name, &FamilyKeys::name);
  return family == families.end() ? nullptr : &*family;
}

const FamilyKeys &familyKeys(std::string_view name) {
  const FamilyKeys *family = findFamily(name);
  assert(family && "the model type was not checked");
  return *family;
}

const FamilyKeys &familyOf(const Settings &settings) {
  return familyKeys(std::get<std::string>(settings.at(keys::model::modelType)));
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
  for (const auto &[key, value] : settings)
    if (family.name != "graph" && isWithin(key, keys::model::sizes))
      throw InputError(strFormat("{}: '{}' has no effect without 'model.graph'", origin, key));
  family.finish(settings, origin);
}

} // namespace gptc
