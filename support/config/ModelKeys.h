// What `model.*` keys mean in each family: spellings, defaults and constraints.
#pragma once

#include "support/config/ConfigKeys.h"

namespace gptc {

/// How a family's weights files differ from the tensors that its builder names.
struct FileLayout {
  /// The start of a name in the files, and what the builder has in its place.
  struct Renaming {
    std::string inFiles, own;
    bool exported = true; ///< Otherwise an export has the builder's name.
  };

  std::vector<Renaming> renamed = {};
  /// The starts of the names of tensors that are no part of the text model. An export keeps them.
  std::vector<std::string> others = {};
  /// Whether `num_nextn_predict_layers` more such layers follow the model's.
  bool predictionLayers = false;
  bool transposed = false; ///< Linear layers' matrices have a column for each output.
  std::string embedding = "model.embed_tokens.weight"; ///< As the builder names it.

  bool hasOthers() const { return predictionLayers || !others.empty(); }
};

struct FamilyKeys {
  using Spellings = std::map<std::string, std::string, std::less<>>;

  std::string_view name;         ///< `model.model_type`
  std::string_view architecture; ///< The class that transformers builds.
  std::string_view form;         ///< Markdown for the manual's table of families.
  /// All the family's keys, with Hugging Face's defaults; null if optional, derived or assumed.
  Settings defaults;
  /// Defaults that apply only if the key is absent, because an explicit null means "none".
  Settings assumed = {};
  /// The keys that default to 0 instead when there is no `model.from`.
  std::vector<std::string> dropouts;
  /// Keys that are compile-time in other families, but that this family only passes on to exports.
  std::vector<std::string> exportedOnly = {};
  /// Keys that transformers' class lacks, with the value at which it is still the same model.
  Settings extensions = {};
  /// The keys that decide the number of parameters, besides the four that every family has.
  std::vector<std::string> sizes = {};
  Spellings aliases;         ///< Maps alternative spellings to canonical key names.
  Spellings exportedAs = {}; ///< Maps canonical names to those that transformers reads, if others.
  /// The keys of a config.json that transformers' class disregards, though gptc would not.
  std::vector<std::string> disregarded = {};
  std::vector<UnsupportedKey> unsupported;
  /// Keys that transformers disregards, but without which other readers would build another model.
  Settings alwaysExported = {};
  /// If set, config.json has the keys in a section `text_config` of this model type.
  std::string_view textPart = {};
  FileLayout files = {};
  /// Derives the remaining keys and checks them against each other.
  void (*finish)(Settings &settings, const std::string &origin);

  Phase phaseOf(const Key &key) const;
  bool hasDefault(KeyName key) const;
  /// Whether transformers' class has experts. Every other family can be given some.
  bool hasExperts() const { return hasDefault(keys::model::numLocalExperts); }
};

/// The families in which gptc tests a machine: the quickest to compile, and the most typical.
inline constexpr std::string_view plainestFamily = "gpt2", typicalFamily = "llama";

/// The last one stands for `model.graph`.
std::span<const FamilyKeys> allFamilies();
/// Null for an unknown `model.model_type`.
const FamilyKeys *findFamily(std::string_view name);
/// `name` is a valid `model.model_type`.
const FamilyKeys &familyKeys(std::string_view name);
const FamilyKeys &familyOf(const Settings &settings);

/// Whether a key of a `config.json`, with "model." before it, has no bearing on the model.
bool isIrrelevantModelKey(std::string_view key);

/// The lowest layer of settings, which every source of a configuration overrides.
Settings assumedModelKeys(const FamilyKeys &family, bool fromScratch);

/// Gives the family's keys their defaults. Throws `InputError` if they contradict each other.
void completeModel(const FamilyKeys &family, Settings &settings, const std::string &origin);

/// Whether `key` is `section` or lies under it.
bool isWithin(std::string_view key, std::string_view section);

} // namespace gptc
