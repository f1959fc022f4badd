#include "Translation.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/config/Config.h"
#include "support/config/ConfigLayers.h"
#include "support/system/Hub.h"

#include <fnmatch.h>
#include <ostream>

namespace gptc {

constexpr const char *result = "the imported configuration";

static bool namesHub(std::string_view key, const SettingValue &value) {
  const auto *text = std::get_if<std::string>(&value);
  return (key == "model.from" || key == "data.tokenizer" || key == "lora.from") && text &&
         isHubName(*text);
}

/// Paths become absolute, so that the result can be saved anywhere. Hub names stay as they are.
static Settings checked(const std::string &assignment, const std::string &origin) {
  Settings settings = parseAssignment(assignment);
  for (auto &[name, value] : settings)
    if (const Key *key = findKey(name); key && !namesHub(name, value))
      value = checkValue(*key, name, value, {origin, {}});
  return settings;
}

Translation::Translation(std::span<const std::string> assignments, std::optional<int64_t> devices,
                         std::vector<std::string> ignored)
    : ignored(std::move(ignored)) {
  for (const std::string &assignment : assignments)
    for (const auto &[key, value] : checked(assignment, "--set"))
      assigned[key] = value;
  if (!devices)
    return;
  if (knowsDevices() && given("target.devices") != *devices)
    throw InputError("--devices and --set target.devices disagree; keep one");
  overlay(assigned, checked(strFormat("target.devices={}", *devices), "--devices"));
}

bool Translation::ignores(const std::string &name) const {
  const auto plain = [](std::string text) {
    text.erase(0, text.find_first_not_of('-'));
    std::ranges::replace(text, '-', '_');
    return text;
  };
  return std::ranges::any_of(ignored, [&](const std::string &glob) {
    return ::fnmatch(plain(glob).c_str(), plain(name).c_str(), 0) == 0 ||
           plain(name).starts_with(plain(glob) + ".");
  });
}

std::string Translation::read(const std::filesystem::path &file) {
  std::string text = readConfiguration(file);
  if (text.find_first_not_of(" \t\r\n") == std::string::npos)
    throw InputError(strFormat("{} is empty; check that it was saved whole", file));
  return text;
}

void Translation::set(const std::string &key, const Json &value) {
  overlay(settings, checked(strFormat("{}={}", key, printJson(value)), result));
}

void Translation::offload(const std::string &what) {
  offloads.push_back(what);
  set("memory.offload", offloads);
}

void Translation::fixLossScale(double scale) {
  set("train.loss_scale", {{"initial", scale},
                           {"min", scale},
                           {"window", findKey("train.loss_scale.window")->type.most}});
}

void Translation::setLlama3Scaling(double factor) {
  set("model.rope_scaling", {{"rope_type", "llama3"},
                             {"factor", factor},
                             {"low_freq_factor", 1},
                             {"high_freq_factor", 4},
                             {"original_max_position_embeddings", 8192}});
}

Translation::Json Translation::given(const std::string &key) const {
  const auto found = assigned.find(key);
  return found == assigned.end() ? Json() : Json::parse(printValue(found->second));
}

double Translation::givenOr(const std::string &key, double fallback) const {
  const Json value = given(key);
  return value.is_number() ? value.get<double>() : fallback;
}

Translation::Json Translation::claim(const std::string &key) {
  Json value = given(key);
  assigned.erase(key);
  return value;
}

bool Translation::isGivenModel() const {
  return std::ranges::any_of(std::array{"model.from", "model.model_type", "model.graph"},
                             [&](const char *key) { return !given(key).is_null(); });
}

std::optional<std::filesystem::path> Translation::findFolder(const std::string &written) {
  if (!isHubName(written))
    return written;
  const auto [known, isNew] = hubFolders.try_emplace(written);
  try {
    if (isNew)
      known->second = downloadFromHub(written, HubFiles::WithoutWeights).folder;
  } catch (const std::runtime_error &error) {
    warn(strFormat("gptc could not check that it can train {}, which 'gptc plan' will do: {}",
                   written, error.what()));
  }
  return known->second;
}

Translation::Json Translation::current(const std::string &key) const {
  return assigned.contains(key) || !settings.contains(key)
             ? given(key)
             : Json::parse(printValue(settings.at(key)));
}

int64_t Translation::devices() const {
  if (knowsDevices())
    return given("target.devices");
  return settings.contains("target.devices") ? std::get<int64_t>(settings.at("target.devices")) : 1;
}

int64_t Translation::dataRanks(int64_t others, const std::string &why) const {
  if (devices() % others)
    throw InputError(strFormat("each copy of the model takes {} devices ({}); give the job's size, "
                               "a multiple of that, as --devices N",
                               others, why));
  return devices() / others;
}

void Translation::noteBatchFollowsDevices(int64_t assumed) {
  if (!knowsDevices() && !settings.contains("target.devices") &&
      given("train.global_batch").is_null())
    warn(strFormat("the source's global batch grows with its devices, and {} assumed; give the "
                   "job's size as --devices N",
                   assumed == 1 ? "one was" : formatCount(assumed) + " were"));
}

void Translation::setAxis(const std::string &axis, int64_t ranks) {
  if (ranks > 1)
    set("parallel." + axis, ranks);
}

void Translation::noteNeedless(const std::string &name, const std::string &reason) {
  auto group = std::ranges::find(needless, reason, &decltype(needless)::value_type::first);
  if (group == needless.end())
    group = needless.insert(group, {reason, {}});
  group->second.push_back(name);
}

void Translation::demand(const std::string &key, const std::string &because) {
  if (given(key).is_null())
    refuse(strFormat("{}; add --set {}=...", because, key));
}

static bool needsMicroBatch(const Settings &all) {
  const auto is = [&](const char *key, const SettingValue &value) {
    return all.contains(key) && all.at(key) == value;
  };
  return is("model.router_aux_loss_scope", std::string("micro_batch")) &&
         !is("model.output_router_logits", false) && !is("model.router_aux_loss_coef", 0.0);
}

void Translation::fitMicroBatch(Settings &all) {
  const auto integer = [&](const char *key) {
    const auto *value = all.contains(key) ? std::get_if<int64_t>(&all.at(key)) : nullptr;
    return value ? *value : 1;
  };
  const int64_t ranks =
      std::max<int64_t>(1, devices() / integer("parallel.tensor") / integer("parallel.context") /
                               integer("parallel.pipeline"));
  const int64_t micro = integer("train.micro_batch");
  if (assigned.contains("train.micro_batch") || !all.contains("train.micro_batch") ||
      integer("train.global_batch") % (micro * ranks) == 0)
    return;
  const std::string problem =
      strFormat("{} cannot take the global batch in the source's micro-batches of {}",
                formatCount(ranks, "data-parallel rank"), micro);
  if (needsMicroBatch(all) && all.contains("parallel.tensor"))
    refuse(problem + ", on which the experts' balancing loss depends; change --devices, or add "
                     "--set model.router_aux_loss_scope=sequence");
  if (needsMicroBatch(all))
    return;
  warn(problem + ", so gptc chooses the micro-batch");
  all.erase("train.micro_batch");
}

Settings Translation::merge() {
  Settings all = settings;
  const auto type = settings.find("model.model_type");
  for (const auto &[spelling, value] : assigned) {
    std::string key = spelling;
    if (type != settings.end())
      if (const auto &aliases = familyKeys(std::get<std::string>(type->second)).aliases;
          aliases.contains(key))
        key = aliases.at(key);
    overlay(all, {{key, value}});
  }
  // A length given with --set in epochs or tokens replaces the source's step count.
  if (!given("train.epochs").is_null() || !given("train.tokens").is_null())
    if (given("train.steps").is_null())
      all.erase("train.steps");
  fitMicroBatch(all);
  if (!all.contains("data.train"))
    warn("to train, also set 'data.train'");
  if (!all.contains("train.steps") && !all.contains("train.epochs") &&
      !all.contains("train.tokens"))
    warn("to train, also set 'train.steps'");
  if (all.contains("memory.offload") && all.contains("target.device") &&
      !all.contains("memory.host_budget"))
    warn("to offload from a named GPU, also set 'memory.host_budget'");
  return all;
}

Settings Translation::checkable(Settings all) {
  const auto forget = [&](std::string_view section) {
    std::erase_if(all, [&](const auto &setting) { return setting.first.starts_with(section); });
  };
  // An adapter gives the other `lora` keys, and need not exist yet.
  if (all.contains("lora.from"))
    forget("lora.");
  const auto from = all.find("model.from");
  if (from == all.end())
    return all;
  if (const auto folder = findFolder(std::get<std::string>(from->second))) {
    from->second = folder->native();
  } else {
    forget("model.");
    all["model.model_type"] = std::string("llama");
  }
  return all;
}

std::string Translation::finish(std::ostream &report) {
  const Settings all = merge(), local = checkable(all);
  for (const auto &[reason, names] : needless)
    report << "needless: " << join(names, ", ") << ": " << reason << "\n";
  for (const std::string &warning : warnings)
    report << "warning: " << warning << "\n";
  if (!refusals.empty())
    throw InputError(join(refusals, "\nerror: "));
  Config::parseToPlan(printSettings(local), result);
  return printSettings(all);
}

} // namespace gptc
