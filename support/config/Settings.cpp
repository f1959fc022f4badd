// Converts between nested JSON and dotted keys.
#include "support/config/Settings.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace gptc {

using Json = nlohmann::json;

static SettingValue toValue(const Json &json) {
  if (json.is_null())
    return {};
  if (json.is_boolean())
    return json.get<bool>();
  if (json.is_number_unsigned() ? json.get<uint64_t>() <= INT64_MAX : json.is_number_integer())
    return json.get<int64_t>();
  if (json.is_number())
    return json.get<double>();
  if (json.is_string())
    return json.get<std::string>();
  if (json.is_array() && std::all_of(json.begin(), json.end(), std::mem_fn(&Json::is_number)))
    return json.get<std::vector<double>>();
  return OtherJson{printJson(json)};
}

static Json toJson(const SettingValue &value) {
  return std::visit(
      []<typename T>(const T &held) -> Json {
        if constexpr (std::is_same_v<T, std::monostate>)
          return nullptr;
        else if constexpr (std::is_same_v<T, OtherJson>)
          return parseJson(held.text, "a value", JsonComments::Refused);
        else
          return held;
      },
      value);
}

static void flatten(const std::string &key, const Json &json, const std::string &origin,
                    Settings &settings) {
  // Flattening repeats an object's key for each member, so a long key would blow up memory use.
  constexpr size_t longestKey = 256;
  if (key.size() > longestKey)
    throw InputError(strFormat("{}: the key that starts {} has more than {} bytes; remove it",
                               origin, printValue(key.substr(0, 40)), longestKey));
  // Refuse control characters, because messages print keys unescaped.
  if (std::ranges::any_of(key, [](unsigned char byte) { return byte < ' '; }))
    throw InputError(
        strFormat("{}: the key {} has a control character; remove that", origin, printValue(key)));
  if (json.is_object() && !json.empty()) {
    for (const auto &item : json.items())
      flatten(strFormat("{}.{}", key, item.key()), item.value(), origin, settings);
  } else if (!settings.emplace(key, toValue(json)).second) {
    throw InputError(strFormat("{}: '{}' is given twice; keep one", origin, key));
  }
}

Settings parseSettings(std::string_view json, const std::string &origin) {
  const Json document = parseJson(json, origin, JsonComments::Allowed);
  if (!document.is_object())
    throw InputError(
        strFormat("{}: expected a JSON object, found {}", origin, document.type_name()));
  Settings settings;
  for (const auto &item : document.items())
    flatten(item.key(), item.value(), origin, settings);
  return settings;
}

Settings parseAssignment(const std::string &assignment) {
  const size_t equals = assignment.find('=');
  if (equals == 0 || equals == std::string::npos)
    throw InputError(strFormat("--set: expected key=value, found '{}'", assignment));
  const std::string text = assignment.substr(equals + 1);
  Settings settings;
  flatten(assignment.substr(0, equals),
          isJson(text) ? parseJson(text, "--set", JsonComments::Refused) : Json(text), "--set",
          settings);
  return settings;
}

std::string printSettings(const Settings &settings) {
  Json document = Json::object();
  for (const auto &[key, value] : settings) {
    std::string path = "/" + key;
    std::ranges::replace(path, '.', '/');
    document[Json::json_pointer(path)] = toJson(value);
  }
  return printJson(document, 2) + '\n';
}

std::string printValue(const SettingValue &value) { return printJson(toJson(value)); }

} // namespace gptc
