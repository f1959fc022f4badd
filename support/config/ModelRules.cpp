#include "support/config/ModelRules.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/config/ModelKeys.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace gptc {

using namespace std::string_literals;

namespace {

int64_t integer(const Settings &settings, const std::string &key) {
  return std::get<int64_t>(settings.at(key));
}

void requireMultiple(const Settings &settings, const std::string &whole, const std::string &part,
                     const std::string &origin) {
  if (integer(settings, whole) % integer(settings, part) != 0)
    throw InputError(strFormat("{}: '{}' is {}, which does not divide '{}', {}; change one of them",
                               origin, part, integer(settings, part), whole,
                               integer(settings, whole)));
}

void requireAtMost(const Settings &settings, const std::string &key, const std::string &limit,
                   const std::string &origin) {
  if (integer(settings, key) > integer(settings, limit))
    throw InputError(strFormat("{}: '{}' is {}, which is above '{}', {}; change one of them",
                               origin, key, integer(settings, key), limit,
                               integer(settings, limit)));
}

bool holds(const Settings &settings, KeyName key, const SettingValue &value) {
  const auto found = settings.find(key);
  return found != settings.end() && found->second == value;
}

/// Returns the size of a head, or of the part of it that latent attention rotates.
int64_t finishHeads(Settings &settings, const std::string &origin) {
  const FamilyKeys &family = familyOf(settings);
  const int64_t heads = integer(settings, keys::model::numAttentionHeads);
  if (settings.contains(keys::model::qkRopeHeadDim)) {
    // Latent attention has a key head for each query head.
    settings[keys::model::numKeyValueHeads] = heads;
    return integer(settings, keys::model::qkRopeHeadDim);
  }
  if (family.defaults.contains(keys::model::numKeyValueHeads)) {
    settings.try_emplace(keys::model::numKeyValueHeads, heads);
    requireMultiple(settings, keys::model::numAttentionHeads, keys::model::numKeyValueHeads,
                    origin);
  }
  if (settings.contains(keys::model::headDim))
    return integer(settings, keys::model::headDim);
  requireMultiple(settings, keys::model::hiddenSize, keys::model::numAttentionHeads, origin);
  const int64_t size = integer(settings, keys::model::hiddenSize) / heads;
  if (family.defaults.contains(keys::model::headDim))
    settings[keys::model::headDim] = size;
  return size;
}

int64_t countRotaryPairs(const Settings &settings, int64_t headSize, const std::string &origin) {
  const auto stated = settings.find(keys::model::partialRotaryFactor);
  const double share = stated == settings.end() ? 1 : std::get<double>(stated->second);
  const auto lanes = static_cast<int64_t>(static_cast<double>(headSize) * share);
  if (lanes > 0 && lanes % 2 == 0)
    return lanes / 2;
  if (share < 1)
    throw InputError(
        strFormat("{}: 'model.partial_rotary_factor' is {}, which rotates {} of a head's {} lanes; "
                  "rotary positions need an even number above 0",
                  origin, share, lanes, headSize));
  throw InputError(strFormat("{}: rotary positions need an even head size, but it is {}; change {}",
                             origin, headSize,
                             settings.contains(keys::model::qkRopeHeadDim)
                                 ? "'model.qk_rope_head_dim'"
                                 : "'model.head_dim', or the width or the number of heads"));
}

/// The keys that a type of rotary scaling reads.
struct ScalingKeys {
  std::vector<KeyName> required, optional;

  bool has(KeyName key) const {
    return std::ranges::count(required, key) + std::ranges::count(optional, key) != 0;
  }
};

const std::map<std::string, ScalingKeys> &keysOfScalings() {
  using namespace keys::model;
  const KeyName context = ropeScalingOriginalMaxPositionEmbeddings;
  static const std::map<std::string, ScalingKeys> all{
      {"default", {}},
      {"linear", {{ropeScalingFactor}, {}}},
      {"llama3",
       {{ropeScalingFactor, ropeScalingLowFreqFactor, ropeScalingHighFreqFactor}, {context}}},
      {"yarn",
       {{ropeScalingFactor},
        {context, ropeScalingAttentionFactor, ropeScalingBetaFast, ropeScalingBetaSlow,
         ropeScalingMscale, ropeScalingMscaleAllDim, ropeScalingTruncate}}},
      {"longrope",
       {{ropeScalingShortFactor, ropeScalingLongFactor},
        {context, ropeScalingFactor, ropeScalingAttentionFactor}}}};
  return all;
}

void checkScalingKeys(const Settings &settings, const std::string &type,
                      const std::string &origin) {
  const KeyName typeKey = keys::model::ropeScalingRopeType;
  const ScalingKeys &used = keysOfScalings().at(type);
  for (const KeyName key : used.required)
    if (!settings.contains(key))
      throw InputError(
          strFormat("{}: '{}' is required when '{}' is \"{}\"", origin, key, typeKey, type));
  for (const KeyName key : rotaryScalingKeys) {
    if (!settings.contains(key) || used.has(key) || familyOf(settings).hasDefault(key))
      continue;
    std::vector<std::string> readers;
    for (const auto &[name, others] : keysOfScalings())
      if (others.has(key))
        readers.push_back(name);
    throw InputError(strFormat("{}: '{}' has no effect unless '{}' is \"{}\"; set that, or "
                               "set 'model.rope_scaling' to null",
                               origin, key, typeKey, join(readers, "\" or \"")));
  }
}

void finishRotaryScaling(Settings &settings, int64_t pairs, const std::string &origin) {
  const KeyName low = keys::model::ropeScalingLowFreqFactor,
                high = keys::model::ropeScalingHighFreqFactor;
  const KeyName context = keys::model::ropeScalingOriginalMaxPositionEmbeddings;
  auto &type = std::get<std::string>(settings.at(keys::model::ropeScalingRopeType));
  if (type == "su") // Its first name.
    type = "longrope";
  checkScalingKeys(settings, type, origin);
  if (keysOfScalings().at(type).has(context))
    settings.try_emplace(context, settings.at(keys::model::maxPositionEmbeddings));
  if (type == "llama3" && std::get<double>(settings.at(high)) <= std::get<double>(settings.at(low)))
    throw InputError(strFormat("{}: '{}' is {}, which is not above '{}', {}; change one of them",
                               origin, high, printValue(settings.at(high)), low,
                               printValue(settings.at(low))));
  if (type == "yarn" && std::get<double>(settings.at(keys::model::ropeTheta)) <= 1)
    throw InputError(strFormat("{}: YaRN needs a 'model.rope_theta' above 1", origin));
  if (type != "longrope")
    return;
  if (integer(settings, context) < 2)
    throw InputError(strFormat("{}: LongRoPE needs a '{}' above 1", origin, context));
  settings.try_emplace(
      keys::model::ropeScalingFactor,
      std::max(1.0, static_cast<double>(integer(settings, keys::model::maxPositionEmbeddings)) /
                        static_cast<double>(integer(settings, context))));
  for (const KeyName key : keysOfScalings().at(type).required)
    if (const auto count = std::ssize(std::get<Numbers>(settings.at(key))); count != pairs)
      throw InputError(strFormat("{}: '{}' has {}, but a head has {}", origin, key,
                                 formatCount(count, "number"), formatCount(pairs, "rotary pair")));
}

/// Resizes a list with an entry for each layer to the number of layers, which may have changed
/// since the list was written. A list that repeats itself goes on doing so. Returns it, or an empty
/// list if the key has no value.
nlohmann::json fitToLayers(Settings &settings, KeyName key, const std::string &origin) {
  if (!settings.contains(key))
    return nlohmann::json::array();
  std::string &text = std::get<OtherJson>(settings.at(key)).text;
  std::vector<nlohmann::json> list = parseJson(text, origin, JsonComments::Refused);
  const auto layers = static_cast<size_t>(integer(settings, keys::model::numHiddenLayers));
  const auto end = list.end();
  ptrdiff_t period = 1;
  while (period < std::ssize(list) && !std::equal(list.begin() + period, end, list.begin()))
    ++period;
  if (list.size() < layers && list.size() != 1 && 2 * period > std::ssize(list))
    throw InputError(strFormat("{}: '{}' lists {} of the {} layers; complete it, or set it to null",
                               origin, key, list.size(), layers));
  while (list.size() < layers)
    list.push_back(nlohmann::json(*(list.end() - period)));
  list.resize(layers);
  text = printJson(list);
  return list;
}

bool hasWindow(const Settings &settings) {
  return settings.contains(keys::model::slidingWindow) &&
         !holds(settings, keys::model::useSlidingWindow, false);
}

void finishLayers(Settings &settings, const std::string &origin) {
  // Mixtral's window applies to every layer, whatever the list says.
  if (familyOf(settings).name == "mixtral")
    settings.erase(keys::model::layerTypes);
  fitToLayers(settings, keys::model::noRopeLayers, origin);
  const nlohmann::json types = fitToLayers(settings, keys::model::layerTypes, origin);
  const bool linear = settings.contains(keys::model::linearNumKeyHeads);
  if (const char *foreign = linear ? "sliding_attention" : "linear_attention";
      std::count(types.begin(), types.end(), foreign))
    throw InputError(strFormat("{}: 'model.layer_types' has \"{}\", which a {} model cannot have",
                               origin, foreign, familyOf(settings).name));
  if (std::count(types.begin(), types.end(), "sliding_attention") && !hasWindow(settings))
    throw InputError(strFormat("{}: 'model.layer_types' has \"sliding_attention\", but the sliding "
                               "window is off; set 'model.layer_types' to null",
                               origin));
  if (linear)
    requireMultiple(settings, keys::model::linearNumValueHeads, keys::model::linearNumKeyHeads,
                    origin);
}

void finishExpertGroups(const Settings &settings, const std::string &origin) {
  requireMultiple(settings, keys::model::numLocalExperts, keys::model::nGroup, origin);
  requireAtMost(settings, keys::model::topkGroup, keys::model::nGroup, origin);
  const int64_t size =
      integer(settings, keys::model::numLocalExperts) / integer(settings, keys::model::nGroup);
  if (size < 2 && integer(settings, keys::model::nGroup) > 1)
    throw InputError(strFormat("{}: a group of experts is ranked by its best two, but "
                               "'model.n_group' leaves each with one; lower it",
                               origin));
  if (const int64_t kept = size * integer(settings, keys::model::topkGroup);
      kept < integer(settings, keys::model::numExpertsPerTok))
    throw InputError(strFormat("{}: 'model.topk_group' leaves a token {} to choose from, which is "
                               "below 'model.num_experts_per_tok', {}; change one of them",
                               origin, formatCount(kept, "expert"),
                               integer(settings, keys::model::numExpertsPerTok)));
}

void finishExperts(Settings &settings, const std::string &origin) {
  const std::string experts = keys::model::numLocalExperts, choices = keys::model::numExpertsPerTok;
  if (!settings.contains(experts)) {
    for (const KeyName key : expertKeys)
      if (settings.contains(key))
        throw InputError(strFormat("{}: '{}' has no effect without '{}'; set that, or remove this",
                                   origin, key, experts));
    return;
  }
  // transformers disables the load-balancing loss by default. Enable it when training from scratch,
  // since a new router would collapse without it.
  settings.insert({{choices, std::min<int64_t>(2, integer(settings, experts))},
                   {keys::model::routerSoftmax, "after"s},
                   {keys::model::outputRouterLogits, !settings.contains(keys::model::from)},
                   {keys::model::routerAuxLossCoef, 0.001},
                   {keys::model::routerAuxLossConvention, "mixtral"s},
                   {keys::model::routerAuxLossScope, "sequence"s},
                   {keys::model::routerZLossCoef, 0.0}});
  if (settings.contains(keys::model::normTopkProb))
    settings.erase(keys::model::routerSoftmax);
  requireAtMost(settings, choices, experts, origin);
  if (settings.contains(keys::model::nGroup))
    finishExpertGroups(settings, origin);
}

} // namespace

void finishGraph(Settings &settings, const std::string &origin) {
  if (!settings.contains(keys::model::graph) || !settings.contains(keys::model::graphSource))
    throw InputError(
        strFormat("{}: 'model.graph' is required when 'model.model_type' is \"graph\"", origin));
}

void finishGpt2(Settings &settings, const std::string &origin) {
  finishExperts(settings, origin);
  settings.try_emplace(keys::model::intermediateSize,
                       4 * integer(settings, keys::model::hiddenSize));
  requireMultiple(settings, keys::model::hiddenSize, keys::model::numAttentionHeads, origin);
  const int64_t sequence = integer(settings, keys::train::seqLen);
  const int64_t positions = integer(settings, keys::model::maxPositionEmbeddings);
  if (sequence > positions)
    throw InputError(strFormat("{}: 'train.seq_len' is {}, but the model has only {} learned "
                               "positions ('model.max_position_embeddings'); shorten the sequence",
                               origin, sequence, positions));
}

void finishRotaryModel(Settings &settings, const std::string &origin) {
  finishExperts(settings, origin);
  finishRotaryScaling(settings, countRotaryPairs(settings, finishHeads(settings, origin), origin),
                      origin);
  finishLayers(settings, origin);
}

void finishWithoutWindow(Settings &settings, const std::string &origin) {
  finishRotaryModel(settings, origin);
  const nlohmann::json types = fitToLayers(settings, keys::model::layerTypes, origin);
  if (!hasWindow(settings) ||
      (!types.empty() && !std::count(types.begin(), types.end(), "sliding_attention")))
    return;
  const int64_t window = integer(settings, keys::model::slidingWindow);
  if (const int64_t sequence = integer(settings, keys::train::seqLen); window < sequence)
    throw InputError(
        strFormat("{}: 'model.sliding_window' is {}, which is shorter than 'train.seq_len', {}, "
                  "but transformers trains a {} model without a window; set it to null, or use a "
                  "family that has one, such as mistral or olmo3",
                  origin, window, sequence, familyOf(settings).name));
}

void finishPhi3(Settings &settings, const std::string &origin) {
  // Its first files call LongRoPE so.
  if (holds(settings, keys::model::ropeScalingRopeType, "yarn"s))
    settings[keys::model::ropeScalingRopeType] = "longrope"s;
  finishRotaryModel(settings, origin);
}

void finishGptOss(Settings &settings, const std::string &origin) {
  if (holds(settings, keys::model::ropeScalingRopeType, "yarn"s) &&
      !settings.contains(keys::model::ropeScalingFactor))
    settings.insert({{keys::model::ropeScalingFactor, 32.0},
                     {keys::model::ropeScalingOriginalMaxPositionEmbeddings, int64_t{4096}},
                     {keys::model::ropeScalingTruncate, false}});
  finishRotaryModel(settings, origin);
}

} // namespace gptc
