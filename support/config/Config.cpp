// Resolves layers of settings into a configuration, and implements its accessors.
#include "support/config/Config.h"

#include "support/base/Crc32c.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/base/Suggest.h"
#include "support/config/AdapterFolder.h"
#include "support/config/AdapterLayer.h"
#include "support/config/ConfigLayers.h"
#include "support/config/HubNames.h"
#include "support/config/ObjectiveKeys.h"
#include "support/contract/Adapters.h"
#include "support/system/Files.h"

#include <algorithm>
#include <cassert>
#include <nlohmann/json.hpp>
#include <sstream>

namespace gptc {

struct Config::Values {
  /// Fills in the defaults, and checks the keys against each other.
  Values(Settings settings, std::string origin);

  /// Null if the key has no value.
  const SettingValue &operator[](std::string_view key) const;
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

Config::Values::Values(Settings settings, std::string origin)
    : origin(std::move(origin)), stated(std::move(settings)) {
  for (const KeyName name : {keys::train::seqLen, keys::train::globalBatch})
    if (!stated.contains(name))
      throw InputError(
          strFormat("{}: '{}' ({}) is required", this->origin, name, findKey(name)->help));
  for (const Key &key : configKeys())
    if (!isNull(key.fallback))
      stated.try_emplace(std::string(key.name), key.fallback);
  completeModel(family(), stated, this->origin);
  imply();
  checkAgreement();
}

const SettingValue &Config::Values::operator[](std::string_view key) const {
  assert(findKey(key) && "the table has no such key");
  static const SettingValue none;
  for (const Settings *settings : {&lowered, &stated, &implied})
    if (const auto setting = settings->find(key); setting != settings->end())
      return setting->second;
  return none;
}

void Config::Values::imply() {
  implied[keys::target::devicesPerNode] =
      std::min<int64_t>(std::get<int64_t>((*this)[keys::target::devices]), 8);
  implied[keys::data::format] = std::string("text");
  implied[keys::data::field] = std::string("text");
  implied[keys::data::maskDocuments] = false;
  if (const auto *rank = std::get_if<int64_t>(&(*this)[keys::lora::rank])) {
    implied[keys::lora::alpha] = 2.0 * static_cast<double>(*rank);
    implied[keys::lora::dropout] = 0.0;
    implied[keys::lora::useRslora] = false;
  }
  if (stated.contains(keys::model::quantize))
    implied[keys::model::doubleQuantize] = true;
  implyObjective(stated, implied, origin);
  nlohmann::json sizes;
  for (const auto &[key, value] : stated)
    if (isWithin(key, keys::model::sizes))
      sizes[key.substr(keys::model::sizes.size() + 1)] = std::get<int64_t>(value);
  if (!sizes.empty())
    implied[keys::model::sizes] = OtherJson{printJson(sizes)};
  implied[keys::optimizer::momentum] = 0.95;
  implied[keys::optimizer::lr] = 6e-4;
  implied[keys::optimizer::minLr] = std::get<double>((*this)[keys::optimizer::lr]) / 10;
  if (const auto *steps = std::get_if<int64_t>(&(*this)[keys::train::steps])) {
    implied[keys::optimizer::decaySteps] = *steps;
    implied[keys::eval::every] = std::clamp<int64_t>(*steps / 10, 1, 250);
    if (const auto *ratio = std::get_if<double>(&(*this)[keys::optimizer::warmupRatio]))
      implyWarmup(*ratio, *steps);
  }
}

void Config::Values::implyWarmup(double ratio, int64_t steps) {
  auto warmup = static_cast<int64_t>(ratio * static_cast<double>(steps));
  // A linear warm-up of one step would only skip that step.
  if (warmup == 1 && stated.at(keys::optimizer::warmupShape) == SettingValue(std::string("linear")))
    warmup = 2;
  const SettingValue &given = stated.at(keys::optimizer::warmupSteps);
  const auto *whole = std::get_if<int64_t>(&given);
  const double limit = whole ? static_cast<double>(*whole) : std::get<double>(given);
  if (limit == 0) {
    stated.erase(keys::optimizer::warmupSteps);
    implied[keys::optimizer::warmupSteps] = warmup;
  } else if (static_cast<double>(warmup) < limit) {
    lowered[keys::optimizer::warmupSteps] = warmup;
  }
}

void Config::Values::checkAgreement() const {
  const Values &self = *this;
  const auto refuse = [&](KeyName key, const char *relation, KeyName other,
                          const std::string &advice = "change one of them") {
    throw InputError(strFormat("{}: '{}' is {}, which {} '{}', {}; {}", origin, key,
                               printValue(self[key]), relation, other, printValue(self[other]),
                               advice));
  };
  const auto integer = [&](KeyName key) { return std::get_if<int64_t>(&self[key]); };

  std::optional<KeyName> length;
  for (const KeyName key : KeyNames{keys::train::steps, keys::train::epochs, keys::train::tokens})
    if (const auto other = isNull(self[key]) ? std::nullopt : std::exchange(length, key))
      refuse(key, "sets the run's length, as does", *other,
             strFormat("remove one, or add --set {}=null", *other));
  for (const auto &[key, value] : stated)
    if (isWithin(key, "lora") && !integer(keys::lora::rank))
      throw InputError(strFormat("{}: '{}' has no effect without '{}'; set the rank, such as 16",
                                 origin, key, keys::lora::rank));
  if (integer(keys::lora::rank) && stated.contains(keys::train::freeze))
    refuse(keys::train::freeze, "adds nothing to", keys::lora::rank,
           "LoRA freezes all but 'lora.modules_to_save', so remove it");
  if (stated.contains(keys::optimizer::momentum) &&
      !stated.contains(keys::optimizer::graphSource) &&
      self[keys::optimizer::kind] == SettingValue(std::string("adamw")))
    refuse(keys::optimizer::momentum, "has no effect with", keys::optimizer::kind,
           "AdamW has 'optimizer.betas'");
  const int64_t batch = *integer(keys::train::globalBatch);
  if (const int64_t *micro = integer(keys::train::microBatch); micro && batch % *micro != 0)
    refuse(keys::train::microBatch, "does not divide", keys::train::globalBatch,
           "the nearest that does is " +
               nearest(*micro, batch, [&](int64_t size) { return batch % size == 0; }));
  if (const int64_t *vocabulary = integer(keys::model::vocabSize))
    for (const KeyName key :
         KeyNames{keys::model::padTokenId, keys::data::ignoreToken, keys::data::documentEnd})
      if (integer(key) && *integer(key) >= *vocabulary && phaseOf(key) != Phase::Export)
        refuse(key, "is not below", keys::model::vocabSize);
  if (self[keys::optimizer::schedule] != SettingValue(std::string("constant")) &&
      std::get<double>(self[keys::optimizer::minLr]) > std::get<double>(self[keys::optimizer::lr]))
    refuse(keys::optimizer::minLr, "is above", keys::optimizer::lr);
  if (std::get<double>(self[keys::train::lossScaleMin]) >
      std::get<double>(self[keys::train::lossScaleInitial]))
    refuse(keys::train::lossScaleMin, "is above", keys::train::lossScaleInitial);
  if (integer(keys::memory::recomputeBytes) &&
      self[keys::memory::recompute] != SettingValue(std::string("selective")))
    refuse(keys::memory::recomputeBytes, "is only for \"selective\", and contradicts",
           keys::memory::recompute, "add --set memory.recompute_bytes=auto");
  if (self[keys::target::kind] == SettingValue(std::string("cpu")) &&
      !isNull(self[keys::target::device]))
    refuse(keys::target::device, "is a GPU, and contradicts", keys::target::kind);
}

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
  Config config;
  config.values =
      std::make_shared<Values>(resolve({fileLayer(file)}, assignments, file, resumed), file);
  return config;
}

Config Config::loadToPlan(const std::filesystem::path &file,
                          std::span<const std::string> assignments) {
  Config config;
  config.values = std::make_shared<Values>(
      resolve({fileLayer(file)}, assignments, file, nullptr, Use::Plan), file);
  return config;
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
  Config config;
  config.values = std::make_shared<Values>(std::move(settings), source);
  return config;
}

Config Config::parseToPlan(std::string_view json, const std::string &origin) {
  const Layer layer{parseSettings(json, origin), {origin, {}}};
  Config config;
  config.values =
      std::make_shared<Values>(resolve({layer}, {}, origin, nullptr, Use::Translate), origin);
  return config;
}

Config Config::fromAssignments(std::span<const std::string> assignments,
                               const std::string &origin) {
  Config config;
  config.values = std::make_shared<Values>(resolve({}, assignments, origin), origin);
  return config;
}

Config Config::fromJson(std::string_view json, const std::string &origin) {
  const Layer layer{parseSettings(json, origin), {origin, {}}};
  Config config;
  config.values = std::make_shared<Values>(combine({&layer, 1}, origin), origin);
  return config;
}

Config Config::withAssignments(std::span<const std::string> assignments) const {
  Settings settings = values->stated;
  for (const std::string &assignment : assignments)
    overlay(settings, checkLayer(assignmentLayer(assignment), values->family()));
  Config config;
  config.values = std::make_shared<Values>(std::move(settings), "--set");
  return config;
}

Config Config::withoutObjective() const {
  Settings settings = values->stated;
  std::erase_if(settings, [](const auto &setting) { return isObjectiveKey(setting.first); });
  if (is(keys::data::format, "preference"))
    settings[keys::data::format] = std::string("chat");
  Config config;
  config.values = std::make_shared<Values>(std::move(settings), values->origin);
  return config;
}

Config Config::teacher() const {
  const std::string origin = strFormat("'{}'", keys::distill::teacher);
  Settings settings = parseSettings((*this)[keys::distill::teacherModel], origin);
  for (const KeyName key :
       KeyNames{keys::train::seqLen, keys::train::globalBatch, keys::data::maskDocuments})
    settings[key] = (*values)[key];
  return fromJson(printSettings(settings), origin);
}

static bool isGraphFile(std::string_view key) {
  return std::ranges::count(keys::allGraphs, key, &keys::GraphKeys::file) != 0;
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

static Settings withValue(Settings settings, std::string_view name, const SettingValue &value,
                          const std::string &origin) {
  const Key *key = findKey(name);
  assert(key && "the table has no such key");
  settings[std::string(name)] = checkValue(*key, name, value, {origin, {}});
  return settings;
}

void Config::set(TypedKey<int64_t> key, int64_t value) {
  values = std::make_shared<Values>(withValue(values->stated, key, value, values->origin),
                                    values->origin);
}

void Config::set(TypedKey<double> key, double value) {
  values = std::make_shared<Values>(withValue(values->stated, key, value, values->origin),
                                    values->origin);
}

void Config::set(TypedKey<bool> key, bool value) {
  values = std::make_shared<Values>(withValue(values->stated, key, value, values->origin),
                                    values->origin);
}

void Config::setText(KeyName key, std::string_view text) {
  values = std::make_shared<Values>(
      withValue(values->stated, key, std::string(text), values->origin), values->origin);
}

void Config::set(TypedKey<Strings> key, const Strings &words) {
  const OtherJson list{printJson(words)};
  values = std::make_shared<Values>(withValue(values->stated, key, list, values->origin),
                                    values->origin);
}

void Config::unset(KeyName key) {
  Settings settings = values->stated;
  settings.erase(std::string(key));
  values = std::make_shared<Values>(std::move(settings), values->origin);
}

/// Describes a graph by a checksum of its source that ignores comments and white space.
static std::string summarizeGraph(const SettingValue &source) {
  if (isNull(source))
    return "null";
  std::string code;
  std::istringstream lines(std::get<std::string>(source));
  for (std::string line; std::getline(lines, line);)
    code += line.substr(0, line.find("//"));
  std::erase_if(code, [](unsigned char each) { return std::isspace(each); });
  return strFormat("a graph with checksum {:x}", crc32c(code));
}

/// The graph whose text `key` holds, or null.
static const keys::GraphKeys *graphWithSource(std::string_view key) {
  const auto *found = std::ranges::find(keys::allGraphs, key, &keys::GraphKeys::source);
  return found == std::end(keys::allGraphs) ? nullptr : found;
}

static bool differ(std::string_view key, const SettingValue &mine, const SettingValue &theirs) {
  return graphWithSource(key) ? summarizeGraph(mine) != summarizeGraph(theirs) : mine != theirs;
}

/// A graph is identified by its source text, not by its file's path.
static Config::Difference describeDifference(KeyName key, bool compileTime,
                                             const SettingValue &mine, const SettingValue &theirs) {
  if (const keys::GraphKeys *graph = graphWithSource(key))
    return {graph->file, compileTime, summarizeGraph(mine), summarizeGraph(theirs)};
  if (key == keys::distill::teacherModel)
    return {key, compileTime, isNull(mine) ? "null" : "another model",
            isNull(theirs) ? "null" : "one model"};
  return {key, compileTime, printValue(mine), printValue(theirs)};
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

std::vector<Config::Difference> Config::differences(const Config &there) const {
  std::vector<Difference> found;
  for (const Key &key : configKeys()) {
    const SettingValue &mine = (*values)[key.name], &theirs = (*there.values)[key.name];
    if (!isGraphFile(key.name) && differ(key.name, mine, theirs) &&
        values->phaseOf(key.name) != Phase::Export)
      found.push_back(describeDifference(key.name, key.phase == Phase::Compile, mine, theirs));
  }
  return found;
}

std::vector<Config::Difference> Config::differencesFromSource() const {
  std::vector<Difference> found;
  const Layer source = modelLayer((*this)[keys::model::from], has(keys::model::graph));
  // A custom graph may load a built-in family's weights, but shares no keys with that family.
  if (has(keys::model::graph) && isNull(topValue({&source, 1}, keys::model::graph)))
    return found;
  for (const auto &[key, theirs] : checkLayer(source, values->family()))
    if (const SettingValue &mine = (*values)[key];
        !isGraphFile(key) && !isNull(theirs) && differ(key, mine, theirs))
      found.push_back(describeDifference(findKey(key)->name, true, mine, theirs));
  return found;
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
