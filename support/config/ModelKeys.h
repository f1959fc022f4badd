// What `model.*` keys mean in each family: spellings, defaults and constraints.
#pragma once

#include "support/config/ConfigKeys.h"

namespace gptc {

struct FamilyKeys {
  std::string_view name;         ///< `model.model_type`
  std::string_view architecture; ///< The class that transformers builds.
  /// All the family's keys, with Hugging Face's defaults; null if optional, derived or assumed.
  Settings defaults;
  /// Defaults that apply only if the key is absent, because an explicit null means "none".
  Settings assumed = {};
  /// The keys that default to 0 instead when there is no `model.from`.
  std::vector<std::string> dropouts;
  /// Keys that are compile-time in other families, but that this family only passes on to exports.
  std::vector<std::string> exportedOnly = {};
  /// Maps alternative spellings to canonical key names.
  std::map<std::string, std::string, std::less<>> aliases;
  std::vector<UnsupportedKey> unsupported;
  /// Derives the remaining keys and checks them against each other.
  void (*finish)(Settings &settings, const std::string &origin);

  Phase phaseOf(const Key &key) const;
};

/// `name` is a valid `model.model_type`.
const FamilyKeys &familyKeys(std::string_view name);

/// Whether a key of a `config.json`, with "model." before it, has no bearing on the model.
bool isIrrelevantModelKey(std::string_view key);

/// The lowest layer of settings, which every source of a configuration overrides.
Settings assumedModelKeys(const FamilyKeys &family, bool fromScratch);

/// Gives the family's keys their defaults. Throws `InputError` if they contradict each other.
void completeModel(const FamilyKeys &family, Settings &settings, const std::string &origin);

/// Whether `key` is `section` or lies under it.
bool isWithin(std::string_view key, std::string_view section);

} // namespace gptc
