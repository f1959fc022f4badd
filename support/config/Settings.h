// A configuration before validation: JSON flattened to dotted keys.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace gptc {

/// A JSON value that no other alternative of `SettingValue` can hold, such as a list of strings.
struct OtherJson {
  std::string text;

  bool operator==(const OtherJson &) const = default;
};

/// `null` is the monostate.
using SettingValue = std::variant<std::monostate, bool, int64_t, double, std::string,
                                  std::vector<double>, OtherJson>;
using Settings = std::map<std::string, SettingValue, std::less<>>;

inline bool isNull(const SettingValue &value) {
  return std::holds_alternative<std::monostate>(value);
}

/// Flattens a JSON object, which may have comments, to dotted keys. A nested empty object is kept
/// as a value. Throws `InputError`, naming `origin`.
Settings parseSettings(std::string_view json, const std::string &origin);

/// Flattens "key=value", where the value is JSON or else a string. Throws `InputError`.
Settings parseAssignment(const std::string &assignment);

/// Prints the settings as nested JSON, sorted by key.
std::string printSettings(const Settings &settings);

std::string printValue(const SettingValue &value);

} // namespace gptc
