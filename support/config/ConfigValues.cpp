// Converts JSON values to each type of key, and words the error when a conversion fails.
#include "support/config/ConfigValues.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/base/Suggest.h"
#include "support/system/Files.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

namespace gptc {

namespace {

bool inRange(const KeyType &type, double number) {
  return number >= type.least && (type.belowMost ? number < type.most : number <= type.most);
}

std::optional<SettingValue> toNumber(const KeyType &type, const SettingValue &value) {
  const auto *integer = std::get_if<int64_t>(&value);
  SettingValue number = integer ? SettingValue(static_cast<double>(*integer)) : value;
  if (std::holds_alternative<double>(number) && inRange(type, std::get<double>(number)))
    return number;
  return std::nullopt;
}

std::optional<SettingValue> toInteger(const KeyType &type, const SettingValue &value) {
  if (!toNumber(type, value))
    return std::nullopt;
  const auto *number = std::get_if<double>(&value);
  if (!number)
    return value;
  if (*number == std::floor(*number) && *number < 0x1p63)
    return static_cast<int64_t>(*number);
  return std::nullopt;
}

std::optional<SettingValue> toSize(const KeyType &type, const std::string &text) {
  const std::optional<double> bytes = parseBytes(text);
  return bytes ? toInteger(type, *bytes) : std::nullopt;
}

/// Also resolves symlinks, so that two paths to one file compare equal and `link/..` means what it
/// does to the OS. The last component is not resolved, since its extension gives the file's format.
std::string toAbsolute(const std::filesystem::path &path) {
  std::filesystem::path full = std::filesystem::absolute(path);
  while (full.has_relative_path() && (!full.has_filename() || full.filename() == "."))
    full = full.parent_path();
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::weakly_canonical(full.parent_path(), error);
  std::string result = error ? full : (folder / full.filename()).lexically_normal();
  // Refuse a path that is not UTF-8: configurations are saved and passed on as JSON, which would
  // replace the invalid bytes.
  constexpr std::string_view replacement = "\uFFFD";
  if (printValue(result).find(replacement) != std::string::npos &&
      result.find(replacement) == std::string::npos)
    throw InputError(strFormat("the path {} is not UTF-8; rename it", printValue(result)));
  return result;
}

std::optional<SettingValue> toPath(const std::string &text, const Origin &origin) {
  if (text.empty() || text.find('\0') != std::string::npos)
    return std::nullopt;
  const bool literal = text.starts_with('~') && isPresent(origin.folder / text);
  return toAbsolute(origin.folder / (literal ? std::filesystem::path(text) : expandHome(text)));
}

/// Reads [949, 50, 1] or Megatron's "949,50,1", and pads it to three.
std::optional<SettingValue> toSplit(const KeyType &type, const SettingValue &value) {
  SettingValue list = value;
  if (const auto *text = std::get_if<std::string>(&value))
    list = parseAssignment(strFormat("list=[{}]", *text)).at("list");
  auto *weights = std::get_if<std::vector<double>>(&list);
  if (!weights || weights->empty() || weights->size() > 3 || weights->front() <= 0 ||
      !std::ranges::all_of(*weights, [&](double weight) { return inRange(type, weight); }))
    return std::nullopt;
  weights->resize(3);
  return list;
}

std::optional<SettingValue> toNumberList(const KeyType &type, const SettingValue &value) {
  const auto *list = std::get_if<std::vector<double>>(&value);
  if (list && std::ranges::all_of(*list, [&](double each) { return inRange(type, each); }))
    return value;
  return std::nullopt;
}

/// The list is stored as JSON text, since doubles would print as "1.0".
std::optional<SettingValue> toIntegerList(const KeyType &type, const SettingValue &value) {
  if (printValue(value) == "[]")
    return OtherJson{"[]"};
  const auto *list = std::get_if<std::vector<double>>(&value);
  if (!list ||
      !std::ranges::all_of(*list, [&](double each) { return toInteger(type, each).has_value(); }))
    return std::nullopt;
  return OtherJson{printJson(std::vector<int64_t>(list->begin(), list->end()))};
}

bool isListOfWords(const KeyType &type, const OtherJson &written, const Origin &origin) {
  const nlohmann::json list = parseJson(written.text, origin.name, JsonComments::Refused);
  return list.is_array() && std::all_of(list.begin(), list.end(), [&](const nlohmann::json &word) {
           return word.is_string() && std::ranges::count(type.words, word.get<std::string>()) != 0;
         });
}

/// Puts the words in the key table's order, so that equal sets compare equal. Accepts a single word
/// in place of a list.
std::optional<SettingValue> toChoices(const KeyType &type, const SettingValue &value,
                                      const Origin &origin) {
  if (value == SettingValue(std::string("auto")))
    return value;
  std::string written = printValue(value);
  if (std::holds_alternative<std::string>(value))
    written = strFormat("[{}]", written);
  if (!isListOfWords(type, {written}, origin))
    return std::nullopt;
  const nlohmann::json list = parseJson(written, origin.name, JsonComments::Refused);
  std::vector<std::string> chosen = type.words;
  std::erase_if(chosen, [&](const std::string &word) {
    return std::find(list.begin(), list.end(), word) == list.end();
  });
  return OtherJson{printJson(chosen)};
}

/// Sorts the strings, so that equal sets compare equal. Accepts a single string in place of a list.
/// An empty list becomes null.
std::optional<SettingValue> toTexts(const SettingValue &value, const Origin &origin) {
  nlohmann::json list = parseJson(printValue(value), origin.name, JsonComments::Refused);
  if (list.is_string())
    list = nlohmann::json::array({list});
  if (!list.is_array() || !std::all_of(list.begin(), list.end(),
                                       [](const nlohmann::json &each) { return each.is_string(); }))
    return std::nullopt;
  return list.empty() ? SettingValue() : OtherJson{printJson(list.get<std::set<std::string>>())};
}

/// Converts each entry to an object with an absolute path. Either all entries have weights or none.
std::optional<SettingValue> toSources(const OtherJson &written, const Origin &origin) {
  nlohmann::json list = parseJson(written.text, origin.name, JsonComments::Refused);
  if (!list.is_array())
    return std::nullopt;
  for (nlohmann::json &entry : list) {
    if (entry.is_string())
      entry = {{"path", entry}};
    const bool weighted = entry.contains("weight");
    if (!entry.contains("path") || !entry["path"].is_string() || entry.size() != 1U + weighted ||
        weighted != list.front().contains("weight") ||
        (weighted && !(entry["weight"].is_number() && entry["weight"] > 0)))
      return std::nullopt;
    const std::optional<SettingValue> path = toPath(entry["path"], origin);
    if (!path)
      return std::nullopt;
    entry["path"] = std::get<std::string>(*path);
  }
  return OtherJson{printJson(list)};
}

/// Converts each entry's `parameters` to a list. An empty list of groups becomes null.
std::optional<SettingValue> toGroups(const KeyType &type, const SettingValue &value,
                                     const Origin &origin) {
  nlohmann::json list = parseJson(printValue(value), origin.name, JsonComments::Refused);
  if (!list.is_array())
    return std::nullopt;
  for (nlohmann::json &group : list) {
    if (!group.contains("parameters") || group.size() < 2)
      return std::nullopt;
    for (const auto &item : group.items()) {
      nlohmann::json &member = item.value();
      if (item.key() == "parameters") {
        const std::optional<SettingValue> globs = toTexts(OtherJson{printJson(member)}, origin);
        if (!globs || isNull(*globs))
          return std::nullopt;
        member = nlohmann::json::parse(printValue(*globs));
      } else if ((item.key() != "lr" && item.key() != "weight_decay") || !member.is_number() ||
                 !inRange(type, member)) {
        return std::nullopt;
      }
    }
  }
  return list.empty() ? SettingValue() : OtherJson{printJson(list)};
}

std::optional<SettingValue> convert(const KeyType &type, const SettingValue &value,
                                    const Origin &origin) {
  const auto *text = std::get_if<std::string>(&value);
  if (type.kind == KeyType::Choices)
    return toChoices(type, value, origin);
  if (text && type.kind != KeyType::Words && std::ranges::count(type.words, *text) != 0)
    return value;
  switch (type.kind) {
  case KeyType::Flag:
    if (std::holds_alternative<bool>(value))
      return value;
    break;
  case KeyType::Integer:
  case KeyType::Table:
    return toInteger(type, value);
  case KeyType::Groups:
    return toGroups(type, value, origin);
  case KeyType::Steps:
    return toInteger(type, value) ? toInteger(type, value) : toNumber(type, value);
  case KeyType::Size:
    return text ? toSize(type, *text) : toInteger(type, value);
  case KeyType::Number:
    return toNumber(type, value);
  case KeyType::NumberPair:
    if (const auto *pair = std::get_if<std::vector<double>>(&value);
        pair && pair->size() == 2 && inRange(type, pair->front()) && inRange(type, pair->back()))
      return value;
    break;
  case KeyType::Split:
    return toSplit(type, value);
  case KeyType::Ids:
    return std::holds_alternative<std::vector<double>>(value) ? toIntegerList(type, value)
                                                              : toInteger(type, value);
  case KeyType::IntegerList:
    return toIntegerList(type, value);
  case KeyType::NumberList:
    return toNumberList(type, value);
  case KeyType::Words:
    if (const auto *list = std::get_if<OtherJson>(&value);
        list && isListOfWords(type, *list, origin))
      return value;
    break;
  case KeyType::Text:
    if (text)
      return value;
    break;
  case KeyType::Texts:
    return toTexts(value, origin);
  case KeyType::Sources:
    if (const auto *list = std::get_if<OtherJson>(&value))
      return toSources(*list, origin);
    [[fallthrough]];
  case KeyType::Path:
    if (text)
      return toPath(*text, origin);
    break;
  case KeyType::Word:
  case KeyType::Choices:
    break;
  }
  return std::nullopt;
}

std::string describe(const KeyType &type) {
  const std::string range =
      strFormat("from {:g}{}{:g}", type.least, type.belowMost ? " to below " : " to ", type.most);
  const std::string words = strFormat("\"{}\"", join(type.words, "\", \""));
  switch (type.kind) {
  case KeyType::Flag:
    return strFormat("{}true or false", type.words.empty() ? "" : words + ", ");
  case KeyType::Groups:
    return R"(a list such as [{"parameters": ["*norm*"], "lr": 1e-4, "weight_decay": 0}])";
  case KeyType::Integer:
  case KeyType::Table:
    return strFormat("{}an integer from {:g} to {}", type.words.empty() ? "" : words + " or ",
                     type.least,
                     formatCount(type.most < 0x1p63 ? static_cast<int64_t>(type.most) : INT64_MAX));
  case KeyType::Size:
    return strFormat("{}a number of bytes or a size such as \"24GiB\"",
                     type.words.empty() ? "" : words + " or ");
  case KeyType::Steps:
  case KeyType::Number:
    return strFormat("a number {}", range);
  case KeyType::NumberPair:
    return strFormat("a list of two numbers {}", range);
  case KeyType::NumberList:
    return strFormat("a list of numbers {}", range);
  case KeyType::IntegerList:
    return strFormat("a list of integers {}", range);
  case KeyType::Split:
    return "up to three weights, the first above 0, such as [949, 50, 1]";
  case KeyType::Ids:
    return "a token id or a list of them";
  case KeyType::Words:
    return strFormat("a list that holds only {}", words);
  case KeyType::Choices:
    return strFormat("\"auto\" or a list that holds only {}", words);
  case KeyType::Text:
    return "a string";
  case KeyType::Texts:
    return "a string or a list of them";
  case KeyType::Path:
    return strFormat("{}one path", type.words.empty() ? "" : words + " or ");
  case KeyType::Sources:
    return R"(a path, a list of paths, or a list of {"path", "weight"} with weights above 0)";
  case KeyType::Word:
    break;
  }
  return strFormat("one of {}", words);
}

std::string suggestValue(const Key &key, std::string text) {
  static const std::map<std::string, std::string> synonyms{
      {"bfloat16", "bf16"}, {"bf16-mixed", "bf16"}, {"float16", "fp16"}, {"half", "fp16"},
      {"16-mixed", "fp16"}, {"float32", "fp32"},    {"float", "fp32"},   {"gpu", "cuda"}};
  const std::vector<std::string> &words = key.type.words;
  if (const auto found = synonyms.find(text.starts_with("torch.") ? text.substr(6) : text);
      found != synonyms.end() && std::ranges::count(words, found->second) != 0)
    return strFormat("; did you mean '{}'?", found->second);
  if (key.name != keys::target::device && key.name != keys::model::modelType &&
      key.name != keys::train::precision)
    return didYouMean(text, words);

  // For GPUs, families and precisions, a name with a different number is a different thing rather
  // than a typo, so it is not suggested.
  const auto numberOf = [](const std::string &name) {
    const size_t start = std::min(name.find_first_of("0123456789"), name.size());
    return name.substr(start, name.find_first_not_of("0123456789", start) - start);
  };
  std::vector<std::string> alike = words;
  std::erase_if(alike, [&](const std::string &word) { return numberOf(word) != numberOf(text); });
  for (char &letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  std::vector<std::string> candidates;
  for (const std::string &word : alike)
    if (!text.empty() && (word.find(text) != std::string::npos ||
                          text.find(word.substr(0, word.find('-'))) != std::string::npos))
      candidates.push_back(word);
  if (key.name != keys::target::device)
    return didYouMean(text, alike);
  if (candidates.empty())
    return "; for another GPU, choose \"custom\" and describe it under 'hardware'";
  return strFormat("; did you mean '{}'?", join(candidates, "' or '"));
}

} // namespace

SettingValue checkValue(const Key &key, std::string_view spelling, const SettingValue &value,
                        const Origin &origin) {
  if (isNull(value))
    return value;
  if (key.type.kind == KeyType::Table && spelling == key.name) {
    if (value != SettingValue(OtherJson{"{}"}))
      throw InputError(strFormat("{}: '{}' must be an object of integers", origin.name, spelling));
    return {};
  }
  if (std::optional<SettingValue> converted = convert(key.type, value, origin))
    return *converted;
  const auto *text = std::get_if<std::string>(&value);
  if (key.name == keys::target::device && text && (*text == "cpu" || text->starts_with("cuda")))
    throw InputError(strFormat("{}: 'target.device' names a model of GPU, such as \"h100-sxm\"; to "
                               "choose {}, set 'target.kind'",
                               origin.name, *text));
  throw InputError(strFormat("{}: '{}' ({}) must be {}, not {}{}", origin.name, spelling, key.help,
                             describe(key.type), printValue(value).substr(0, 200),
                             text ? suggestValue(key, *text)
                             : key.name == keys::target::device
                                 ? suggestValue(key, printValue(value))
                                 : ""));
}

} // namespace gptc
