// What a `Config` holds: the stated keys, and the defaults that follow from them.
#pragma once

#include "support/config/Config.h"
#include "support/config/ConfigLayers.h"

#include <algorithm>

namespace gptc {

struct Config::Values {
  /// Fills in the defaults, and checks the keys against each other.
  Values(Settings settings, std::string origin);

  /// Null if the key has no value.
  const SettingValue &operator[](std::string_view key) const;
  /// A copy in which `name` is stated.
  std::shared_ptr<const Values> with(std::string_view name, const SettingValue &value) const;
  const FamilyKeys &family() const { return familyOf(stated); }
  Phase phaseOf(std::string_view key) const { return family().phaseOf(*findKey(key)); }

  std::string origin;
  Settings stated;
  Settings implied; ///< See `isImplied`.
  Settings lowered; ///< The values in effect, for stated keys that are only upper limits.

private:
  void imply();
  void implyWarmup(double ratio, int64_t steps);
  void checkAgreement() const;
};

/// Whether the key names the file of a graph.
inline bool isGraphFile(std::string_view key) {
  return std::ranges::count(keys::allGraphs, key, &keys::GraphKeys::file) != 0;
}

} // namespace gptc
