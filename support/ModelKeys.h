// What `model.*` keys mean in each family: spellings, defaults and constraints.
#pragma once

#include "support/ConfigKeys.h"

namespace gptc {

struct FamilyKeys {
  std::string_view name; ///< `model.model_type`
  /// All the family's keys, with Hugging Face's defaults; null if optional or derived.
  Settings defaults;
  /// The keys that default to 0 instead when there is no `model.from`.
  std::vector<std::string> dropouts;
  /// From another spelling to the canonical one.
  std::map<std::string, std::string, std::less<>> aliases;
  std::vector<UnsupportedKey> unsupported;
  /// Derives the remaining keys and checks them against each other.
  void (*finish)(Settings &settings, const std::string &origin);
};

/// `name` is a valid `model.model_type`.
const FamilyKeys &familyKeys(std::string_view name);

/// Whether a key of a `config.json`, with "model." before it, has no bearing on training.
bool isIrrelevantModelKey(std::string_view key);

/// Gives the family's keys their defaults. Throws `InputError` if they contradict each other.
void completeModel(const FamilyKeys &family, Settings &settings, const std::string &origin);

/// Whether `key` is `section` or lies under it.
bool isWithin(std::string_view key, std::string_view section);

} // namespace gptc
