#include "LayerKinds.h"

#include <algorithm>

namespace gptc {

static bool rotatesIn(CompileConfig config, int64_t layer) {
  if (config.has(keys::model::noRopeLayers))
    return config[keys::model::noRopeLayers][layer] != 0;
  return !config.has(keys::model::noRopeLayerInterval) ||
         (layer + 1) % config[keys::model::noRopeLayerInterval] != 0;
}

static bool hasExpertsIn(CompileConfig config, int64_t layer) {
  return config.has(keys::model::numLocalExperts) &&
         layer >= config.valueOr(keys::model::firstKDenseReplace, 0) &&
         (layer + 1) % config.valueOr(keys::model::decoderSparseStep, 1) == 0 &&
         std::ranges::count(config.valueOr(keys::model::mlpOnlyLayers, {}),
                            static_cast<double>(layer)) == 0;
}

/// Whether a layer has full attention, if no list says so. A window may still be off.
static bool isFullByDefault(CompileConfig config, int64_t layer, int64_t fullEvery) {
  if (fullEvery)
    return (layer + 1) % fullEvery == 0;
  if (config.has(keys::model::noRopeLayerInterval))
    return rotatesIn(config, layer);
  return layer < config.valueOr(keys::model::maxWindowLayers, 0);
}

LayerKinds::LayerKinds(CompileConfig config, int64_t fullEvery, bool localFrequencies) {
  const Strings types = config.valueOr(keys::model::layerTypes, {});
  const int64_t window = config.valueOr(keys::model::useSlidingWindow, true)
                             ? config.valueOr(keys::model::slidingWindow, 0)
                             : 0;
  for (int64_t layer = 0; layer < config[keys::model::numHiddenLayers]; ++layer) {
    const bool full = types.empty() ? isFullByDefault(config, layer, fullEvery)
                                    : types[layer] == "full_attention";
    LayerKind kind{.experts = hasExpertsIn(config, layer)};
    kind.linear = !full && config.has(keys::model::linearNumKeyHeads);
    if (!full && window < config[keys::train::seqLen])
      kind.window = window;
    if (kind.linear || !rotatesIn(config, layer))
      kind.positions = LayerKind::Positions::None;
    else if (!full && localFrequencies)
      kind.positions = LayerKind::Positions::LocalRotary;
    ofLayers.push_back(std::ranges::find(distinct, kind) - distinct.begin());
    if (ofLayers.back() == std::ssize(distinct))
      distinct.push_back(kind);
    layersWithExperts += kind.experts;
  }
}

} // namespace gptc
