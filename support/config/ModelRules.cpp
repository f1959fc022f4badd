#include "support/config/ModelRules.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"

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

void finishHeads(Settings &settings, const std::string &origin) {
  const int64_t heads = integer(settings, keys::model::numAttentionHeads);
  settings.try_emplace(keys::model::numKeyValueHeads, heads);
  requireMultiple(settings, keys::model::numAttentionHeads, keys::model::numKeyValueHeads, origin);
  if (!settings.contains(keys::model::headDim)) {
    requireMultiple(settings, keys::model::hiddenSize, keys::model::numAttentionHeads, origin);
    settings[keys::model::headDim] = integer(settings, keys::model::hiddenSize) / heads;
  }
  if (const int64_t size = integer(settings, keys::model::headDim); size % 2 != 0)
    throw InputError(strFormat("{}: rotary positions need an even head size, but it is {}; change "
                               "'model.head_dim', or the width or the number of heads",
                               origin, size));
}

void finishRotaryScaling(Settings &settings, const std::string &origin) {
  const std::string type = keys::model::ropeScalingRopeType;
  const std::string low = keys::model::ropeScalingLowFreqFactor;
  const std::string high = keys::model::ropeScalingHighFreqFactor;
  const std::string context = keys::model::ropeScalingOriginalMaxPositionEmbeddings;
  const bool scaled = settings.at(type) == SettingValue("llama3"s);
  if (scaled)
    settings.try_emplace(context, settings.at(keys::model::maxPositionEmbeddings));
  for (const std::string &key : {std::string(keys::model::ropeScalingFactor), low, high, context}) {
    if (scaled && !settings.contains(key))
      throw InputError(
          strFormat("{}: '{}' is required when '{}' is \"llama3\"", origin, key, type));
    if (!scaled && settings.contains(key))
      throw InputError(strFormat("{}: '{}' has no effect unless '{}' is \"llama3\"; set that, or "
                                 "set 'model.rope_scaling' to null",
                                 origin, key, type));
  }
  if (scaled && std::get<double>(settings.at(high)) <= std::get<double>(settings.at(low)))
    throw InputError(strFormat("{}: '{}' is {}, which is not above '{}', {}; change one of them",
                               origin, high, printValue(settings.at(high)), low,
                               printValue(settings.at(low))));
}

/// Resizes `model.layer_types` to the number of layers, which may have changed since the list was
/// written. Returns whether any layer uses sliding-window attention.
bool fitLayerTypes(Settings &settings, const std::string &origin) {
  std::string &text = std::get<OtherJson>(settings.at(keys::model::layerTypes)).text;
  auto types = parseJson(text, origin, JsonComments::Refused).get<std::vector<std::string>>();
  const int64_t layers = integer(settings, keys::model::numHiddenLayers);
  const std::string first = types.front();
  if (std::ssize(types) < layers && std::ranges::count(types, first) != std::ssize(types))
    throw InputError(strFormat(
        "{}: 'model.layer_types' lists {} of the {} layers; complete it, or set it to null", origin,
        types.size(), layers));
  types.resize(layers, first);
  text = printJson(types);
  return std::ranges::count(types, "sliding_attention") != 0;
}

/// Validates the sliding window. Attention always sees the whole sequence, so a window is accepted
/// only if it is at least as long as the sequence.
void finishWindow(Settings &settings, const std::string &origin) {
  const auto enabled = settings.find(keys::model::useSlidingWindow);
  const bool hasWindow = settings.contains(keys::model::slidingWindow) &&
                         (enabled == settings.end() || std::get<bool>(enabled->second));
  bool slides = hasWindow;
  // Mixtral's window applies to every layer, whatever the list says.
  if (settings.at(keys::model::modelType) == SettingValue("mixtral"s))
    settings.erase(keys::model::layerTypes);
  if (settings.contains(keys::model::layerTypes))
    slides = fitLayerTypes(settings, origin);
  else if (settings.contains(keys::model::maxWindowLayers))
    slides &= integer(settings, keys::model::maxWindowLayers) <
              integer(settings, keys::model::numHiddenLayers);
  if (!slides)
    return;
  if (!hasWindow)
    throw InputError(strFormat("{}: 'model.layer_types' has \"sliding_attention\", but the sliding "
                               "window is off; set 'model.layer_types' to null",
                               origin));
  const int64_t window = integer(settings, keys::model::slidingWindow);
  const int64_t sequence = integer(settings, keys::train::seqLen);
  if (window < sequence)
    throw InputError(
        strFormat("{}: 'model.sliding_window' is {}, which is shorter than 'train.seq_len', {}, "
                  "and sliding attention is not supported yet; shorten the sequence, or change the "
                  "model by making the window longer",
                  origin, window, sequence));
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
  if (integer(settings, choices) > integer(settings, experts))
    throw InputError(strFormat("{}: '{}' is {}, which is above '{}', {}; change one of them",
                               origin, choices, integer(settings, choices), experts,
                               integer(settings, experts)));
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
  finishHeads(settings, origin);
  finishRotaryScaling(settings, origin);
  finishWindow(settings, origin);
}

} // namespace gptc
