// Resolves layers of settings into a configuration, and implements its accessors.
#include "support/config/Config.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/base/Suggest.h"
#include "support/config/AdapterFolder.h"
#include "support/config/AdapterLayer.h"
#include "support/config/ConfigRules.h"
#include "support/config/HubNames.h"
#include "support/config/ObjectiveKeys.h"
#include "support/contract/Adapters.h"
#include "support/system/Files.h"

#include <algorithm>
#include <cassert>
#include <nlohmann/json.hpp>

namespace gptc {

/// Merges the layers into one set of settings. Later layers override earlier ones.
static Settings combine(std::span<const Layer> layers, const std::string &origin) {
  const SettingValue type = topValue(layers, keys::model::modelType);
  if (isNull(type)) {
    std::ranges::for_each(layers, refuseUnknownKeys);
    throw InputError(
        strFormat("{}: 'model.model_type' is required, unless 'model.from' gives it; use one of {}",
                  origin, join(findKey(keys::model::modelType)->type.words, ", ")));
  }
  const FamilyKeys &family = familyKeys(std::get<std::string>(type));
  Settings settings = assumedModelKeys(family, isNull(topValue(layers, keys::model::from)));
  for (const Layer &layer : layers)
    overlay(settings, checkLayer(layer, family));
  return settings;
}

enum class Use { Run, Plan, Translate };

/// Throws unless the layers set every size of the model. Planning without `model.from` is allowed
/// only if no size falls back to the family's default.
static void requireAllSizes(std::span<const Layer> layers, const std::string &from) {
  const FamilyKeys &family =
      familyKeys(std::get<std::string>(topValue(layers, keys::model::modelType)));
  Settings stated;
  for (const Layer &layer : layers)
    overlay(stated, checkLayer(layer, family));
  std::vector<std::string> missing{keys::model::vocabSize, keys::model::hiddenSize,
                                   keys::model::numHiddenLayers, keys::model::numAttentionHeads};
  missing.insert(missing.end(), family.sizes.begin(), family.sizes.end());
  std::erase_if(missing, [&](const std::string &key) { return stated.contains(key); });
  if (!missing.empty())
    throw InputError(
        strFormat("'model.from' is {}, which does not exist; to plan without it, also set '{}'",
                  from, join(missing, "', '")));
}

/// Keeps the defaults that a resumed run started with, even if they have changed since.
static void keepStoredDefaults(Settings &settings, const Config &resumed) {
  const auto positions = keys::model::maxPositionEmbeddings;
  const auto scope = keys::model::routerAuxLossScope;
  // Records that have both a text and a conversation stay what the run took them for.
  if (!settings.contains(keys::data::field))
    settings.try_emplace(keys::data::format, resumed[keys::data::format]);
  if (settings.contains(keys::model::graph))
    return;
  if (resumed.has(positions) && !settings.contains(keys::model::from) &&
      settings.contains(keys::train::seqLen) &&
      std::get<int64_t>(settings.at(keys::train::seqLen)) < resumed[positions])
    settings.try_emplace(positions, resumed[positions]);
  if (resumed.has(scope) &&
      (settings.contains(keys::model::numLocalExperts) || familyOf(settings).hasExperts()))
    settings.try_emplace(scope, resumed[scope]);
}

/// Records the teacher's model keys, on which the compiled program depends.
static void describeTeacher(Settings &settings) {
  const auto teacher = settings.find(keys::distill::teacher);
  if (teacher == settings.end()) {
    settings.erase(keys::distill::teacherModel);
    return;
  }
  const std::string path = std::get<std::string>(teacher->second);
  if (!isPresent(path))
    throw InputError(strFormat("'{}' is {}, which does not exist; it must be a Hugging Face "
                               "folder, a run's folder or a hub name",
                               keys::distill::teacher, path));
  const std::string assignments[] = {setTo(keys::model::from, printValue(path)),
                                     setTo(keys::train::seqLen, 1),
                                     setTo(keys::train::globalBatch, 1)};
  const std::string json = Config::fromAssignments(assignments, path).toJson();
  settings[keys::distill::teacherModel] =
      printSettings(modelKeysOf({parseSettings(json, path), {path, {}}}).settings);
}

/// Merges `layers`, with `assignments` overriding them and `model.from` as the lowest layer.
static Settings resolve(std::vector<Layer> layers, std::span<const std::string> assignments,
                        const std::string &origin, const Config *resumed = nullptr,
                        Use use = Use::Run) {
  std::ranges::transform(assignments, std::back_inserter(layers), assignmentLayer);
  if (use != Use::Translate) {
    addAdapterLayer(layers, resumed);
    replaceHubNames(layers, resumed,
                    use == Use::Run ? HubFiles::WithWeights : HubFiles::WithoutWeights);
  }
  const SettingValue from = topValue(layers, keys::model::from);
  if (!isNull(from) && use != Use::Run && !isPresent(std::get<std::string>(from)) &&
      !isNull(topValue(layers, keys::model::modelType))) {
    if (isNull(topValue(layers, keys::model::graph)))
      requireAllSizes(layers, std::get<std::string>(from));
  } else if (!isNull(from)) {
    const SettingValue type = topValue(layers, keys::model::modelType);
    const auto &path = std::get<std::string>(from);
    const std::string checkpoint = "the checkpoint";
    const bool graph = !isNull(topValue(layers, keys::model::graph));
    layers.insert(
        layers.begin(),
        resumed && resumed->is(keys::model::from, path) && !isPresent(path)
            ? modelKeysOf({parseSettings(resumed->toJson(), checkpoint), {checkpoint, {}}})
            : modelLayer(path, graph));
    // The checkpoint's tensors fix whether the embeddings are tied, whatever `model.from` now
    // implies.
    if (const auto tie = keys::model::tieWordEmbeddings; resumed && resumed->has(tie) && !graph)
      layers.front().settings[tie] = (*resumed)[tie];
    const SettingValue fromType = topValue({layers.data(), 1}, keys::model::modelType);
    if (!isNull(type) && type != fromType && isNull(topValue(layers, keys::model::graph)))
      throw InputError(strFormat(
          "{}: 'model.model_type' is {}, but {} has {}; remove it, or change 'model.from'", origin,
          printValue(type), layers.front().origin.name, printValue(fromType)));
  }
  letGraphReplaceFamily(layers);
  Settings settings = combine(layers, origin);
  if (resumed)
    keepStoredDefaults(settings, *resumed);
  describeTeacher(settings);
  return settings;
}

Config Config::load(const std::filesystem::path &file, std::span<const std::string> assignments,
                    const Config *resumed) {
  return Config(
      std::make_shared<Values>(resolve({fileLayer(file)}, assignments, file, resumed), file));
}

Config Config::loadToPlan(const std::filesystem::path &file,
                          std::span<const std::string> assignments) {
  return Config(std::make_shared<Values>(
      resolve({fileLayer(file)}, assignments, file, nullptr, Use::Plan), file));
}

bool Config::namesModel(const std::string &source) {
  const std::filesystem::path path = source;
  if (std::error_code error; std::filesystem::is_directory(path, error))
    return true;
  if (!isPresent(path))
    return path.extension() != ".json" && isHubName(source);
  // A configuration has this key under "model". A pipe can be read only once.
  std::error_code error;
  if (path.extension() != ".json" || !std::filesystem::is_regular_file(path, error))
    return false;
  return parseJson(fromPythonJson(readResolvedConfiguration(path)), source, JsonComments::Allowed)
      .contains("model_type");
}

Config Config::ofModelToPlan(const std::string &source, std::span<const std::string> assignments) {
  constexpr int64_t usualLength = 2048, sequencesPerDevice = 8;
  std::vector<Layer> layers{{{{keys::model::from, source}}, {source, {}}}};
  std::ranges::transform(assignments, std::back_inserter(layers), assignmentLayer);
  Settings settings = resolve(layers, {}, source, nullptr, Use::Plan);
  const auto stated = [&](KeyName key, const SettingValue &otherwise) {
    return std::get<int64_t>(settings.contains(key) ? settings.at(key) : otherwise);
  };
  const KeyName positions = keys::model::maxPositionEmbeddings;
  const FamilyKeys &family = familyOf(settings);
  if (family.hasDefault(positions))
    settings.try_emplace(keys::train::seqLen,
                         std::min(usualLength, stated(positions, family.defaults.at(positions))));
  settings.try_emplace(keys::train::globalBatch,
                       sequencesPerDevice * stated(keys::target::devices, int64_t{1}));
  return Config(std::make_shared<Values>(std::move(settings), source));
}

Config Config::parseToPlan(std::string_view json, const std::string &origin) {
  const Layer layer{parseSettings(json, origin), {origin, {}}};
  return Config(
      std::make_shared<Values>(resolve({layer}, {}, origin, nullptr, Use::Translate), origin));
}

Config Config::fromAssignments(std::span<const std::string> assignments,
                               const std::string &origin) {
  return Config(std::make_shared<Values>(resolve({}, assignments, origin), origin));
}

Config Config::fromJson(std::string_view json, const std::string &origin) {
  const Layer layer{parseSettings(json, origin), {origin, {}}};
  return Config(std::make_shared<Values>(combine({&layer, 1}, origin), origin));
}

Config Config::withAssignments(std::span<const std::string> assignments) const {
  Settings settings = values->stated;
  for (const std::string &assignment : assignments)
    overlay(settings, checkLayer(assignmentLayer(assignment), values->family()));
  return Config(std::make_shared<Values>(std::move(settings), "--set"));
}

Config Config::withoutObjective() const {
  Settings settings = values->stated;
  std::erase_if(settings, [](const auto &setting) { return isObjectiveKey(setting.first); });
  if (is(keys::data::format, "preference"))
    settings[keys::data::format] = std::string("chat");
  return Config(std::make_shared<Values>(std::move(settings), values->origin));
}

Config Config::teacher() const {
  const std::string origin = strFormat("'{}'", keys::distill::teacher);
  Settings settings = parseSettings((*this)[keys::distill::teacherModel], origin);
  for (const KeyName key :
       KeyNames{keys::train::seqLen, keys::train::globalBatch, keys::data::maskDocuments})
    settings[key] = (*values)[key];
  return fromJson(printSettings(settings), origin);
}

Config Config::withRunTimeAssignments(std::span<const std::string> assignments) const {
  // An adapter gives compiled keys, so another may take its place only if it gives the same.
  const auto suitsProgram = [&](const SettingValue &folder) {
    if (isNull(folder) || !has(keys::lora::from))
      return false;
    Settings settings = values->stated;
    overlay(settings,
            checkLayer(AdapterFolder(std::get<std::string>(folder)).keys(), values->family()));
    Config other;
    other.values = std::make_shared<Values>(std::move(settings), "--set");
    return std::ranges::none_of(differences(other), &Difference::compileTime);
  };
  for (const std::string &assignment : assignments)
    for (const auto &[key, value] : checkLayer(assignmentLayer(assignment), values->family()))
      if (isGraphFile(key) || (key == keys::lora::from && !suitsProgram(value)) ||
          values->phaseOf(key) == Phase::Compile)
        throw InputError(strFormat("--set: '{}' is compiled into this executable, as {}; give the "
                                   "--set to 'gptc compile' or 'gptc train' instead",
                                   key, printValue((*values)[key])));
  return withAssignments(assignments);
}

bool Config::has(KeyName key) const { return !isNull((*values)[key]); }

bool Config::is(KeyName key, std::string_view word) const {
  const auto *held = std::get_if<std::string>(&(*values)[key]);
  return held && *held == word;
}

bool Config::isImplied(KeyName key) const { return has(key) && !values->stated.contains(key); }

template <typename T>
static const T &expect(const SettingValue &value, std::string_view key) {
  if (const T *held = std::get_if<T>(&value))
    return *held;
  throw std::logic_error(strFormat("internal: '{}' is unexpectedly {}", key, printValue(value)));
}

int64_t Config::operator[](TypedKey<int64_t> key) const {
  return expect<int64_t>((*values)[key], key);
}
bool Config::operator[](TypedKey<bool> key) const { return expect<bool>((*values)[key], key); }

double Config::operator[](TypedKey<double> key) const {
  const auto *whole = std::get_if<int64_t>(&(*values)[key]);
  return whole ? static_cast<double>(*whole) : expect<double>((*values)[key], key);
}

std::string Config::operator[](TypedKey<std::string> key) const {
  return expect<std::string>((*values)[key], key);
}

Numbers Config::operator[](TypedKey<Numbers> key) const {
  if (const auto *integers = std::get_if<OtherJson>(&(*values)[key]))
    return parseJson(integers->text, values->origin, JsonComments::Refused);
  return expect<std::vector<double>>((*values)[key], key);
}

Strings Config::operator[](TypedKey<Strings> key) const {
  return parseJson(expect<OtherJson>((*values)[key], key).text, values->origin,
                   JsonComments::Refused);
}

DataSources Config::operator[](TypedKey<DataSources> key) const {
  const auto *list = std::get_if<OtherJson>(&(*values)[key]);
  if (!list)
    return has(key) ? DataSources{{expect<std::string>((*values)[key], key), {}}} : DataSources();
  std::vector<DataSource> sources;
  for (const nlohmann::json &entry : parseJson(list->text, values->origin, JsonComments::Refused)) {
    sources.push_back({entry.at("path").get<std::string>(), {}});
    if (entry.contains("weight"))
      sources.back().weight = entry.at("weight").get<double>();
  }
  return sources;
}

NamedIntegers Config::operator[](TypedKey<NamedIntegers> key) const {
  return has(key) ? nlohmann::json::parse(printValue((*values)[key])).get<NamedIntegers>()
                  : NamedIntegers();
}

ParameterGroups Config::operator[](TypedKey<ParameterGroups> key) const {
  ParameterGroups groups;
  for (const nlohmann::json &entry : nlohmann::json::parse(printValue((*values)[key]))) {
    const auto number = [&](const char *name) {
      return entry.contains(name) ? std::optional(entry[name].get<double>()) : std::nullopt;
    };
    groups.push_back({entry["parameters"].get<Strings>(), number("lr"), number("weight_decay")});
  }
  return groups;
}

void Config::set(TypedKey<int64_t> key, int64_t value) { values = values->with(key, value); }
void Config::set(TypedKey<double> key, double value) { values = values->with(key, value); }
void Config::set(TypedKey<bool> key, bool value) { values = values->with(key, value); }

void Config::set(TypedKey<Strings> key, const Strings &words) {
  values = values->with(key, OtherJson{printJson(words)});
}

void Config::setText(KeyName key, std::string_view text) {
  values = values->with(key, std::string(text));
}

void Config::unset(KeyName key) {
  Settings settings = values->stated;
  settings.erase(std::string(key));
  values = std::make_shared<Values>(std::move(settings), values->origin);
}

bool Config::acceptsLength(int64_t tokens) const {
  try {
    Config(*this).set(keys::train::seqLen, tokens);
    return true;
  } catch (const InputError &) {
    return false;
  }
}

int64_t Config::headSize() const {
  const Config &self = *this;
  if (has(keys::model::qkRopeHeadDim))
    return self[keys::model::qkNopeHeadDim] + self[keys::model::qkRopeHeadDim];
  return has(keys::model::headDim)
             ? self[keys::model::headDim]
             : self[keys::model::hiddenSize] / self[keys::model::numAttentionHeads];
}

double Config::loraScale() const {
  return gptc::loraScale((*this)[keys::lora::alpha], static_cast<double>((*this)[keys::lora::rank]),
                         (*this)[keys::lora::useRslora]);
}

std::string Config::toJson() const {
  Settings settings = values->stated;
  // Write unset model keys as null, or reloading would take their values from `model.from`.
  for (const auto &[key, fallback] : values->family().defaults)
    settings.try_emplace(key);
  if (settings.contains(keys::model::doubleQuantize)) // As a folder in NF4 always states.
    for (const KeyName key : KeyNames{keys::model::quantize, keys::model::quantizeSkip})
      settings.try_emplace(key);
  return printSettings(settings);
}

std::string Config::compileTimeJson() const {
  Settings settings = values->stated;
  std::erase_if(settings, [&](const auto &setting) {
    return values->phaseOf(setting.first) != Phase::Compile;
  });
  return printSettings(settings);
}

} // namespace gptc
