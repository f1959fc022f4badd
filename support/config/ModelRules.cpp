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
    throw InputError(concat(origin, ": '", part, "' is ", integer(settings, part),
                            ", which does not divide '", whole, "', ", integer(settings, whole),
                            "; change one of them"));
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
    throw InputError(concat(origin, ": rotary positions need an even head size, but it is ", size,
                            "; change 'model.head_dim', or the width or the number of heads"));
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
      throw InputError(concat(origin, ": '", key, "' is required when '", type, "' is \"llama3\""));
    if (!scaled && settings.contains(key))
      throw InputError(concat(origin, ": '", key, "' has no effect unless '", type,
                              "' is \"llama3\"; set that, or set 'model.rope_scaling' to null"));
  }
  if (scaled && std::get<double>(settings.at(high)) <= std::get<double>(settings.at(low)))
    throw InputError(concat(origin, ": '", high, "' is ", printValue(settings.at(high)),
                            ", which is not above '", low, "', ", printValue(settings.at(low)),
                            "; change one of them"));
}

/// Fits `model.layer_types` to the depth, which may have been changed since the list was written,
/// and returns whether a layer slides.
bool fitLayerTypes(Settings &settings, const std::string &origin) {
  std::string &text = std::get<OtherJson>(settings.at(keys::model::layerTypes)).text;
  auto types = parseJson(text, origin, JsonComments::Refused).get<std::vector<std::string>>();
  const int64_t layers = integer(settings, keys::model::numHiddenLayers);
  const std::string first = types.front();
  if (std::ssize(types) < layers && std::ranges::count(types, first) != std::ssize(types))
    throw InputError(concat(origin, ": 'model.layer_types' lists ", types.size(), " of the ",
                            layers, " layers; complete it, or set it to null"));
  types.resize(layers, first);
  text = printJson(types);
  return std::ranges::count(types, "sliding_attention") != 0;
}

/// Attention sees the whole sequence, which is also what any window that long lets it see.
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
    throw InputError(concat(origin, ": 'model.layer_types' has \"sliding_attention\", but the",
                            " sliding window is off; set 'model.layer_types' to null"));
  const int64_t window = integer(settings, keys::model::slidingWindow);
  const int64_t sequence = integer(settings, keys::train::seqLen);
  if (window < sequence)
    throw InputError(concat(origin, ": 'model.sliding_window' is ", window,
                            ", which is shorter than 'train.seq_len', ", sequence,
                            ", and sliding attention is not supported yet; shorten the sequence,",
                            " or change the model by making the window longer"));
}

void finishExperts(Settings &settings, const std::string &origin) {
  const std::string experts = keys::model::numLocalExperts, choices = keys::model::numExpertsPerTok;
  if (!settings.contains(experts)) {
    for (const KeyName key : expertKeys)
      if (settings.contains(key))
        throw InputError(concat(origin, ": '", key, "' has no effect without '", experts,
                                "'; set that, or remove this"));
    return;
  }
  // transformers leaves the loss off unless asked, but a new router would collapse without it.
  settings.insert({{choices, std::min<int64_t>(2, integer(settings, experts))},
                   {keys::model::routerSoftmax, "after"s},
                   {keys::model::outputRouterLogits, !settings.contains(keys::model::from)},
                   {keys::model::routerAuxLossCoef, 0.001},
                   {keys::model::routerAuxLossConvention, "mixtral"s},
                   {keys::model::routerAuxLossScope, "sequence"s},
                   {keys::model::routerZLossCoef, 0.0}});
  if (integer(settings, choices) > integer(settings, experts))
    throw InputError(concat(origin, ": '", choices, "' is ", integer(settings, choices),
                            ", which is above '", experts, "', ", integer(settings, experts),
                            "; change one of them"));
}

} // namespace

void finishGraph(Settings &settings, const std::string &origin) {
  if (!settings.contains(keys::model::graph) || !settings.contains(keys::model::graphSource))
    throw InputError(
        concat(origin, ": 'model.graph' is required when 'model.model_type' is", " \"graph\""));
}

void finishGpt2(Settings &settings, const std::string &origin) {
  finishExperts(settings, origin);
  settings.try_emplace(keys::model::intermediateSize,
                       4 * integer(settings, keys::model::hiddenSize));
  requireMultiple(settings, keys::model::hiddenSize, keys::model::numAttentionHeads, origin);
  const int64_t sequence = integer(settings, keys::train::seqLen);
  const int64_t positions = integer(settings, keys::model::maxPositionEmbeddings);
  if (sequence > positions)
    throw InputError(concat(origin, ": 'train.seq_len' is ", sequence, ", but the model has only ",
                            positions, " learned positions ('model.max_position_embeddings');",
                            " shorten the sequence"));
}

void finishRotaryModel(Settings &settings, const std::string &origin) {
  finishExperts(settings, origin);
  finishHeads(settings, origin);
  finishRotaryScaling(settings, origin);
  finishWindow(settings, origin);
}

} // namespace gptc
