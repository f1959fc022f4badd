// Reads each source of settings, and sorts its keys into known, irrelevant, unsupported and wrong.
#include "support/config/ConfigLayers.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"
#include "support/base/Utf8.h"
#include "support/config/ModelFolder.h"
#include "support/contract/RunFiles.h"
#include "support/system/Files.h"

#include <algorithm>
#include <fstream>

namespace gptc {

namespace fs = std::filesystem;

namespace {

bool isStartKey(std::string_view name) {
  return std::ranges::any_of(keys::startKeys, [&](KeyName key) { return key == name; });
}

bool isGraphKey(std::string_view name) {
  return name == keys::model::graph || name == keys::model::graphSource ||
         isWithin(name, keys::model::sizes);
}

/// Reads a graph's source, which is then stored in the configuration. That way a run, its
/// checkpoints and the compile cache never depend on a file that may have been edited since.
std::string readGraph(const fs::path &file) {
  std::string text = readConfiguration(file);
  if (text.starts_with(byteOrderMark))
    text.erase(0, byteOrderMark.size());
  if (text.find('\0') != std::string::npos)
    throw InputError(strFormat("{} is not UTF-8 text; save the graph in that encoding", file));
  return text;
}

/// The key that `spelling` names in this family, or null.
const Key *findFamilyKey(std::string_view spelling, const FamilyKeys &family) {
  const auto alias = family.aliases.find(spelling);
  const std::string_view name = alias == family.aliases.end() ? spelling : alias->second;
  const bool common = !isWithin(name, "model") || isStartKey(name) ||
                      name == keys::model::modelType || isGraphKey(name);
  return common || family.defaults.contains(name) ? findKey(name) : nullptr;
}

bool isSection(std::string_view name) {
  return std::ranges::any_of(configKeys(),
                             [name](const Key &key) { return isWithin(key.name, name); });
}

/// Whether `list` covers the key `name`. Throws if `value` turns the unsupported feature on.
bool acceptIfHarmless(std::span<const UnsupportedKey> list, const std::string &name,
                      const SettingValue &value, const Origin &origin) {
  const auto key = std::ranges::find_if(
      list, [&](const UnsupportedKey &listed) { return isWithin(name, listed.name); });
  if (key == list.end())
    return false;
  const auto *integer = std::get_if<int64_t>(&value);
  if (isNull(value) || value == key->harmless ||
      (integer && SettingValue(static_cast<double>(*integer)) == key->harmless))
    return true;
  if (name != key->name || isNull(key->harmless))
    throw InputError(
        strFormat("{}: '{}' is not supported yet; {}", origin.name, name,
                  isWithin(name, "model") ? "use a model that does not need it" : "remove it"));
  throw InputError(strFormat("{}: '{}' is {}, which is not supported yet; only {} is", origin.name,
                             name, printValue(value), printValue(key->harmless)));
}

/// A hint for a key that another trainer spells too differently for `didYouMean`, or nothing.
std::string hintFromOtherTools(std::string_view name) {
  const Key *key = findKeyOfOtherTools(name.substr(name.rfind('.') + 1));
  return key ? strFormat("; did you mean '{}' ({})?", key->name, key->help) : "";
}

[[noreturn]] void refuseUnknown(const std::string &name, const FamilyKeys *family,
                                const Origin &origin) {
  if (isSection(name) && !findKey(name))
    throw InputError(strFormat("{}: '{}' must be an object of keys", origin.name, name));
  std::vector<std::string> known;
  for (const Key &key : configKeys())
    if (!family || findFamilyKey(key.name, *family))
      known.emplace_back(key.name);
  for (const UnsupportedKey &key : unsupportedKeys())
    known.emplace_back(key.name);
  std::string scope;
  if (family && isWithin(name, "model")) {
    scope = strFormat(" for a {} model", family->name);
    for (const auto &[alias, canonical] : family->aliases)
      known.push_back(alias);
  }
  const std::string hint = hintFromOtherTools(name);
  throw InputError(strFormat("{}: unknown key '{}'{}{}", origin.name, name, scope,
                             hint.empty() ? didYouMean(name, known) : hint));
}

/// Whether a setting that is not in the key table can be ignored. Throws if it is unsupported.
bool hasNoEffect(const std::string &name, const SettingValue &value, const Origin &origin) {
  return name == "$schema" || isIrrelevantModelKey(name) ||
         acceptIfHarmless(unsupportedKeys(), name, value, origin) ||
         (isSection(name) && value == SettingValue(OtherJson{"{}"}));
}

} // namespace

/// Limits the read, because a file named by mistake may be far larger than memory, or endless.
static std::string readAtMost(const fs::path &file, size_t maxBytes) {
  std::ifstream stream(file, std::ios::binary);
  std::string text;
  for (char block[1 << 12]; stream && text.size() <= maxBytes;)
    text.append(block, stream.read(block, sizeof block).gcount());
  if (text.size() > maxBytes)
    throw InputError(strFormat("{}: a configuration may have at most {}, and this is larger; check "
                               "that it is the right file",
                               file, formatBytes(maxBytes)));
  if (!stream.eof())
    throw InputError(strFormat("cannot read {}: {}", file, lastSystemError()));
  return text;
}

std::string readConfiguration(const fs::path &file) { return readAtMost(file, size_t{4} << 20); }

std::string readResolvedConfiguration(const fs::path &file) {
  return readAtMost(file, size_t{256} << 20);
}

Layer fileLayer(const fs::path &file) {
  const std::string text = file.filename() == runFiles::config ? readResolvedConfiguration(file)
                                                               : readConfiguration(file);
  try {
    return {parseSettings(text, file), {file, file.parent_path()}};
  } catch (const InputError &) {
    const std::map<fs::path, const char *> others{
        {".yaml", "YAML; if it is Axolotl's, 'gptc import axolotl' translates it"},
        {".yml", "YAML; if it is Axolotl's, 'gptc import axolotl' translates it"},
        {".toml", "TOML; if it is torchtitan's, 'gptc import torchtitan' translates it"},
        {".py", "Python; if it is nanoGPT's, 'gptc import nanogpt' translates it"}};
    if (!others.contains(file.extension()))
      throw;
    throw InputError(strFormat("{}: a configuration is JSON, and this is {}", file,
                               others.at(file.extension())));
  }
}

Layer assignmentLayer(const std::string &assignment) {
  Settings settings = parseAssignment(assignment);
  // For path and text keys, keep values such as 2024 or true as strings.
  const size_t equals = assignment.find('=');
  if (const Key *key = findKey(assignment.substr(0, equals));
      key && (key->type.isPath() || key->type.kind == KeyType::Text))
    for (auto &[name, value] : settings)
      if (std::holds_alternative<bool>(value) || std::holds_alternative<int64_t>(value) ||
          std::holds_alternative<double>(value))
        value = assignment.substr(equals + 1);
  return {settings, {"--set", {}}};
}

Layer modelKeysOf(Layer run) {
  std::erase_if(run.settings, [](const auto &setting) {
    return !isWithin(setting.first, "model") || isStartKey(setting.first);
  });
  return run;
}

Layer modelLayer(const fs::path &from, bool forGraph) {
  std::error_code error;
  if (!fs::exists(from, error))
    throw InputError(strFormat("'model.from' is {}, which does not exist; it must be a local "
                               "Hugging Face folder, a run's folder, a config.json, or a hub name "
                               "such as org/name@main",
                               from));
  if (fs::exists(from / runFiles::config, error))
    return modelKeysOf(
        {parseSettings(readResolvedConfiguration(from / runFiles::config), from / runFiles::config),
         {from / runFiles::config, from}});
  const bool isFolder = fs::is_directory(from, error);
  if (forGraph && (isFolder || from.extension() == ".safetensors"))
    return {{}, {from, {}}};
  if (!isFolder && from.extension() != ".json")
    throw InputError(strFormat("'model.from' is {}, which is neither a folder nor a .json file; "
                               "name the folder that holds the weights",
                               from));
  return ModelFolder(from).keys();
}

void letGraphReplaceFamily(std::span<Layer> layers) {
  const auto top = std::find_if(layers.rbegin(), layers.rend(), [](const Layer &layer) {
    return layer.settings.contains(keys::model::graph);
  });
  if (top == layers.rend() || isNull(top->settings.at(keys::model::graph)))
    return;
  for (Layer &below : std::span(layers.begin(), top.base() - 1))
    std::erase_if(below.settings, [](const auto &setting) {
      return isWithin(setting.first, "model") && !isStartKey(setting.first) &&
             !isWithin(setting.first, keys::model::sizes);
    });
  const SettingValue graph = std::string("graph"), type = topValue(layers, keys::model::modelType);
  if (!isNull(type) && type != graph)
    throw InputError(strFormat(
        "{}: 'model.graph' replaces a family, but 'model.model_type' is {}; remove one of them",
        top->origin.name, printValue(type)));
  top->settings[keys::model::modelType] = graph;
}

SettingValue topValue(std::span<const Layer> layers, std::string_view key) {
  SettingValue top;
  for (const Layer &layer : layers)
    if (const auto setting = layer.settings.find(key); setting != layer.settings.end())
      top = checkValue(*findKey(key), key, setting->second, layer.origin);
  return top;
}

Settings checkLayer(const Layer &layer, const FamilyKeys &family) {
  Settings checked;
  for (const auto &[spelling, written] : layer.settings) {
    // Setting the whole RoPE scaling section to null, under either name, nulls each of its keys.
    if (isNull(written) &&
        (spelling == "model.rope_scaling" || spelling == "model.rope_parameters"))
      for (const auto &[key, fallback] : family.defaults)
        if (isWithin(key, "model.rope_scaling"))
          checked.try_emplace(key);
    if (const Key *key = findFamilyKey(spelling, family)) {
      const SettingValue value = checkValue(*key, spelling, written, layer.origin);
      SettingValue &held =
          checked[key->type.kind == KeyType::Table ? spelling : std::string(key->name)];
      if (isNull(held))
        held = value;
      else if (!isNull(value) && value != held)
        throw InputError(strFormat("{}: '{}' is given under two names, as {} and {}; keep one",
                                   layer.origin.name, key->name, printValue(held),
                                   printValue(value)));
    } else if (!hasNoEffect(spelling, written, layer.origin) &&
               !acceptIfHarmless(family.unsupported, spelling, written, layer.origin)) {
      refuseUnknown(spelling, &family, layer.origin);
    }
  }
  for (const auto &[file, text] : keys::allGraphs) {
    const auto graph = checked.find(file);
    if (graph == checked.end())
      continue;
    SettingValue &source = checked[text];
    if (isNull(graph->second))
      source = {};
    else if (isNull(source))
      source = readGraph(std::get<std::string>(graph->second));
  }
  return checked;
}

void overlay(Settings &below, const Settings &above) {
  for (const auto &[key, value] : above) {
    if (isNull(value))
      std::erase_if(below, [name = key](const auto &each) { return isWithin(each.first, name); });
    else
      below[key] = value;
  }
}

void refuseUnknownKeys(const Layer &layer) {
  for (const auto &[name, value] : layer.settings) {
    // Without a family, `model.*` keys cannot be checked, except for misspellings of
    // `model.model_type` and `model.from`.
    const bool undecided = name.starts_with("model.") &&
                           didYouMean(name, {keys::model::modelType, keys::model::from}).empty();
    if (!findKey(name) && !hasNoEffect(name, value, layer.origin) && !undecided)
      refuseUnknown(name, nullptr, layer.origin);
  }
}

} // namespace gptc
