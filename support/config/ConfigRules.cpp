// The defaults that follow from other keys, and the rules between keys.
#include "support/config/ConfigRules.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/base/Suggest.h"
#include "support/config/ObjectiveKeys.h"

#include <algorithm>
#include <cassert>
#include <nlohmann/json.hpp>

namespace gptc {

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

std::shared_ptr<const Config::Values> Config::Values::with(std::string_view name,
                                                           const SettingValue &value) const {
  assert(findKey(name) && "the table has no such key");
  Settings settings = stated;
  settings[std::string(name)] = checkValue(*findKey(name), name, value, {origin, {}});
  return std::make_shared<Values>(std::move(settings), origin);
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

} // namespace gptc
