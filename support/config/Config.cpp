// Resolves layers of settings into a configuration, and answers questions about it.
#include "support/config/Config.h"

#include "support/base/Crc32c.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/base/Suggest.h"
#include "support/config/ConfigLayers.h"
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
  const FamilyKeys &family() const {
    return familyKeys(std::get<std::string>(stated.at("model.model_type")));
  }
  Phase phaseOf(std::string_view key) const { return family().phaseOf(*findKey(key)); }

  std::string origin;
  Settings stated;
  Settings implied; ///< See `isImplied`.

private:
  void imply();
  void checkAgreement() const;
};

Config::Values::Values(Settings settings, std::string origin)
    : origin(std::move(origin)), stated(std::move(settings)) {
  for (const char *name : {"train.seq_len", "train.global_batch"})
    if (!stated.contains(name))
      throw InputError(
          concat(this->origin, ": '", name, "' (", findKey(name)->help, ") is required"));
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
  for (const Settings *settings : {&stated, &implied})
    if (const auto setting = settings->find(key); setting != settings->end())
      return setting->second;
  return none;
}

void Config::Values::imply() {
  implied["target.devices_per_node"] =
      std::min<int64_t>(std::get<int64_t>((*this)["target.devices"]), 8);
  implied["optimizer.lr"] = 6e-4;
  implied["optimizer.min_lr"] = std::get<double>((*this)["optimizer.lr"]) / 10;
  if (const auto *steps = std::get_if<int64_t>(&(*this)["train.steps"])) {
    implied["optimizer.decay_steps"] = *steps;
    implied["eval.every"] = std::clamp<int64_t>(*steps / 10, 1, 250);
  }
}

void Config::Values::checkAgreement() const {
  const Values &self = *this;
  const auto refuse = [&](const char *key, const char *relation, const char *other,
                          const std::string &advice = "change one of them") {
    throw InputError(concat(origin, ": '", key, "' is ", printValue(self[key]), ", which ",
                            relation, " '", other, "', ", printValue(self[other]), "; ", advice));
  };
  const auto integer = [&](const char *key) { return std::get_if<int64_t>(&self[key]); };

  const char *length = nullptr;
  for (const char *key : {"train.steps", "train.epochs", "train.tokens"})
    if (const char *other = isNull(self[key]) ? nullptr : std::exchange(length, key))
      refuse(key, "sets the run's length, as does", other,
             concat("remove one, or add --set ", other, "=null"));
  const int64_t batch = *integer("train.global_batch");
  if (const int64_t *micro = integer("train.micro_batch"); micro && batch % *micro != 0)
    refuse("train.micro_batch", "does not divide", "train.global_batch",
           "the nearest that does is " +
               nearest(*micro, batch, [&](int64_t size) { return batch % size == 0; }));
  if (const int64_t *vocabulary = integer("model.vocab_size"))
    for (const char *key : {"model.pad_token_id", "data.ignore_token"})
      if (integer(key) && *integer(key) >= *vocabulary && phaseOf(key) != Phase::Export)
        refuse(key, "is not below", "model.vocab_size");
  if (self["optimizer.schedule"] != SettingValue(std::string("constant")) &&
      std::get<double>(self["optimizer.min_lr"]) > std::get<double>(self["optimizer.lr"]))
    refuse("optimizer.min_lr", "is above", "optimizer.lr");
  if (std::get<double>(self["train.loss_scale.min"]) >
      std::get<double>(self["train.loss_scale.initial"]))
    refuse("train.loss_scale.min", "is above", "train.loss_scale.initial");
  if (integer("memory.recompute_bytes") &&
      self["memory.recompute"] != SettingValue(std::string("selective")))
    refuse("memory.recompute_bytes", "is only for \"selective\", and contradicts",
           "memory.recompute", "add --set memory.recompute_bytes=auto");
  if (self["target.kind"] == SettingValue(std::string("cpu")) && !isNull(self["target.device"]))
    refuse("target.device", "is a GPU, and contradicts", "target.kind");
}

/// Later layers win.
static Settings combine(std::span<const Layer> layers, const std::string &origin) {
  const SettingValue type = topValue(layers, "model.model_type");
  if (isNull(type)) {
    std::ranges::for_each(layers, refuseStrangeKeys);
    throw InputError(concat(origin, ": 'model.model_type' is required, unless 'model.from' gives",
                            " it; use one of ",
                            join(findKey("model.model_type")->type.words, ", ")));
  }
  const FamilyKeys &family = familyKeys(std::get<std::string>(type));
  Settings settings = assumedModelKeys(family, isNull(topValue(layers, "model.from")));
  for (const Layer &layer : layers)
    overlay(settings, checkLayer(layer, family));
  return settings;
}

enum class Use { Run, Plan };

/// A plan may do without `model.from`, if the other keys leave no size to a family's default.
static void requireAllSizes(std::span<const Layer> layers, const std::string &from) {
  const FamilyKeys &family =
      familyKeys(std::get<std::string>(topValue(layers, "model.model_type")));
  Settings stated;
  for (const Layer &layer : layers)
    overlay(stated, checkLayer(layer, family));
  std::vector<std::string> missing{"model.vocab_size", "model.hidden_size",
                                   "model.num_hidden_layers", "model.num_attention_heads"};
  if (family.name != "gpt2")
    missing.insert(missing.end(), {"model.intermediate_size", "model.num_key_value_heads",
                                   "model.tie_word_embeddings"});
  if (family.name == "qwen3" || family.name == "mixtral")
    missing.emplace_back(family.name == "qwen3" ? "model.head_dim" : "model.num_local_experts");
  std::erase_if(missing, [&](const std::string &key) { return stated.contains(key); });
  if (!missing.empty())
    throw InputError(concat("'model.from' is ", from, ", which does not exist; to plan without it,",
                            " also set '", join(missing, "', '"), "'"));
}

/// What a run was given by default stays, although the defaults may have changed since.
static void keepStoredDefaults(Settings &settings, const Config &resumed) {
  const char *positions = "model.max_position_embeddings", *scope = "model.router_aux_loss_scope";
  if (settings.contains("model.graph"))
    return;
  if (resumed.has(positions) && !settings.contains("model.from") &&
      settings.contains("train.seq_len") &&
      std::get<int64_t>(settings.at("train.seq_len")) < resumed.integer(positions))
    settings.try_emplace(positions, resumed.integer(positions));
  if (resumed.has(scope) &&
      (settings.contains("model.num_local_experts") ||
       settings.at("model.model_type") == SettingValue(std::string("mixtral"))))
    settings.try_emplace(scope, resumed.text(scope));
}

/// Puts `assignments` above `layers`, and `model.from` below them.
static Settings resolve(std::vector<Layer> layers, std::span<const std::string> assignments,
                        const std::string &origin, const Config *resumed = nullptr,
                        Use use = Use::Run) {
  std::ranges::transform(assignments, std::back_inserter(layers), assignmentLayer);
  const SettingValue from = topValue(layers, "model.from");
  if (!isNull(from) && use == Use::Plan && !isPresent(std::get<std::string>(from)) &&
      !isNull(topValue(layers, "model.model_type"))) {
    if (isNull(topValue(layers, "model.graph")))
      requireAllSizes(layers, std::get<std::string>(from));
  } else if (!isNull(from)) {
    const SettingValue type = topValue(layers, "model.model_type");
    const auto &path = std::get<std::string>(from);
    const std::string checkpoint = "the checkpoint";
    const bool graph = !isNull(topValue(layers, "model.graph"));
    layers.insert(layers.begin(), resumed && resumed->is("model.from", path) && !isPresent(path)
                                      ? modelKeysOf({parseSettings(resumed->toJson(), checkpoint),
                                                     {checkpoint, {}}})
                                      : modelLayer(path, graph));
    // The checkpoint's tensors settle this, whatever is made of the source's today.
    if (const char *tie = "model.tie_word_embeddings"; resumed && resumed->has(tie) && !graph)
      layers.front().settings[tie] = resumed->flag(tie);
    const SettingValue fromType = topValue({layers.data(), 1}, "model.model_type");
    if (!isNull(type) && type != fromType && isNull(topValue(layers, "model.graph")))
      throw InputError(concat(origin, ": 'model.model_type' is ", printValue(type), ", but ",
                              layers.front().origin.name, " has ", printValue(fromType),
                              "; remove it, or change 'model.from'"));
  }
  letGraphReplaceFamily(layers);
  Settings settings = combine(layers, origin);
  if (resumed)
    keepStoredDefaults(settings, *resumed);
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

Config Config::parseToPlan(std::string_view json, const std::string &origin) {
  const Layer layer{parseSettings(json, origin), {origin, {}}};
  Config config;
  config.values =
      std::make_shared<Values>(resolve({layer}, {}, origin, nullptr, Use::Plan), origin);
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

Config Config::withRunTimeAssignments(std::span<const std::string> assignments) const {
  for (const std::string &assignment : assignments)
    for (const auto &[key, value] : checkLayer(assignmentLayer(assignment), values->family()))
      if (key == "model.graph" || values->phaseOf(key) == Phase::Compile)
        throw InputError(concat("--set: '", key, "' is compiled into this executable, as ",
                                printValue((*values)[key]),
                                "; give the --set to 'gptc compile' or 'gptc train' instead"));
  return withAssignments(assignments);
}

bool Config::has(std::string_view key) const { return !isNull((*values)[key]); }

bool Config::is(std::string_view key, std::string_view word) const {
  const auto *held = std::get_if<std::string>(&(*values)[key]);
  return held && *held == word;
}

bool Config::isImplied(std::string_view key) const {
  return has(key) && !values->stated.contains(key);
}

template <typename T>
static const T &expect(const SettingValue &value, std::string_view key) {
  if (const T *held = std::get_if<T>(&value))
    return *held;
  throw std::logic_error(concat("internal: '", key, "' is unexpectedly ", printValue(value)));
}

int64_t Config::integer(std::string_view key) const { return expect<int64_t>((*values)[key], key); }
bool Config::flag(std::string_view key) const { return expect<bool>((*values)[key], key); }

double Config::number(std::string_view key) const {
  const auto *whole = std::get_if<int64_t>(&(*values)[key]);
  return whole ? static_cast<double>(*whole) : expect<double>((*values)[key], key);
}

std::string Config::text(std::string_view key) const {
  return expect<std::string>((*values)[key], key);
}

std::vector<double> Config::numbers(std::string_view key) const {
  return expect<std::vector<double>>((*values)[key], key);
}

std::vector<std::string> Config::words(std::string_view key) const {
  return parseJson(expect<OtherJson>((*values)[key], key).text, values->origin,
                   JsonComments::Refused);
}

std::vector<DataSource> Config::sources(std::string_view key) const {
  const auto *list = std::get_if<OtherJson>(&(*values)[key]);
  if (!list)
    return has(key) ? std::vector<DataSource>{{text(key), {}}} : std::vector<DataSource>();
  std::vector<DataSource> sources;
  for (const nlohmann::json &entry : parseJson(list->text, values->origin, JsonComments::Refused)) {
    sources.push_back({entry.at("path").get<std::string>(), {}});
    if (entry.contains("weight"))
      sources.back().weight = entry.at("weight").get<double>();
  }
  return sources;
}

static Settings withValue(Settings settings, std::string_view name, const SettingValue &value,
                          const std::string &origin) {
  const Key *key = findKey(name);
  assert(key && "the table has no such key");
  settings[std::string(name)] = checkValue(*key, name, value, {origin, {}});
  return settings;
}

void Config::set(std::string_view key, int64_t value) {
  values = std::make_shared<Values>(withValue(values->stated, key, value, values->origin),
                                    values->origin);
}

void Config::setNumber(std::string_view key, double value) {
  values = std::make_shared<Values>(withValue(values->stated, key, value, values->origin),
                                    values->origin);
}

void Config::setFlag(std::string_view key, bool value) {
  values = std::make_shared<Values>(withValue(values->stated, key, value, values->origin),
                                    values->origin);
}

void Config::set(std::string_view key, std::string_view value) {
  values = std::make_shared<Values>(
      withValue(values->stated, key, std::string(value), values->origin), values->origin);
}

void Config::set(std::string_view key, std::span<const std::string> words) {
  const OtherJson list{printJson(std::vector(words.begin(), words.end()))};
  values = std::make_shared<Values>(withValue(values->stated, key, list, values->origin),
                                    values->origin);
}

void Config::unset(std::string_view key) {
  Settings settings = values->stated;
  settings.erase(std::string(key));
  values = std::make_shared<Values>(std::move(settings), values->origin);
}

/// Short, and the same whatever the comments and the spacing.
static std::string summarizeGraph(const SettingValue &source) {
  if (isNull(source))
    return "null";
  std::string code;
  std::istringstream lines(std::get<std::string>(source));
  for (std::string line; std::getline(lines, line);)
    code += line.substr(0, line.find("//"));
  std::erase_if(code, [](unsigned char each) { return std::isspace(each); });
  return concat("a graph with checksum ", std::hex, crc32c(code));
}

static bool differ(std::string_view key, const SettingValue &mine, const SettingValue &theirs) {
  return key == "model.graph_source" ? summarizeGraph(mine) != summarizeGraph(theirs)
                                     : mine != theirs;
}

/// A graph is its text, wherever the file is.
static Config::Difference describeDifference(std::string_view key, bool compileTime,
                                             const SettingValue &mine, const SettingValue &theirs) {
  if (key == "model.graph_source")
    return {"model.graph", compileTime, summarizeGraph(mine), summarizeGraph(theirs)};
  return {std::string(key), compileTime, printValue(mine), printValue(theirs)};
}

std::vector<Config::Difference> Config::differences(const Config &there) const {
  std::vector<Difference> found;
  for (const Key &key : configKeys()) {
    const SettingValue &mine = (*values)[key.name], &theirs = (*there.values)[key.name];
    if (key.name != "model.graph" && differ(key.name, mine, theirs) &&
        values->phaseOf(key.name) != Phase::Export)
      found.push_back(describeDifference(key.name, key.phase == Phase::Compile, mine, theirs));
  }
  return found;
}

std::vector<Config::Difference> Config::differencesFromSource() const {
  std::vector<Difference> found;
  const Layer source = modelLayer(text("model.from"), has("model.graph"));
  // A graph may start from a family's weights, and has no keys to compare with that family's.
  if (has("model.graph") && isNull(topValue({&source, 1}, "model.graph")))
    return found;
  for (const auto &[key, theirs] : checkLayer(source, values->family()))
    if (const SettingValue &mine = (*values)[key];
        key != "model.graph" && !isNull(theirs) && differ(key, mine, theirs))
      found.push_back(describeDifference(key, true, mine, theirs));
  return found;
}

std::string Config::toJson() const {
  Settings settings = values->stated;
  // A key without a value is written as null, or loading again would take `model.from`'s.
  for (const auto &[key, fallback] : values->family().defaults)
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
