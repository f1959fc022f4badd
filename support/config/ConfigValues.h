// Checks one value against its key's type and range.
#pragma once

#include "support/config/ConfigKeys.h"

#include <filesystem>

namespace gptc {

/// Where some settings were written.
struct Origin {
  std::string name;             ///< For messages: a file, or "--set".
  std::filesystem::path folder; ///< The folder against which relative paths are resolved.
};

/// Returns `value` in canonical form: integers and sizes as `int64_t`, numbers as `double`, paths
/// absolute. Null stays null. Throws `InputError`, whose message names the key as `spelling`.
SettingValue checkValue(const Key &key, std::string_view spelling, const SettingValue &value,
                        const Origin &origin);

} // namespace gptc
