#include "support/config/AdapterLayer.h"

#include "support/config/AdapterFolder.h"
#include "support/config/HubNames.h"

namespace gptc {

/// The keys of a run's configuration that an adapter may have given.
static Layer adapterKeysOf(const Config &run, bool withBase) {
  const std::string origin = "the checkpoint";
  Layer layer{parseSettings(run.toJson(), origin), {origin, {}}};
  std::erase_if(layer.settings, [&](const auto &setting) {
    const std::string &key = setting.first;
    if (key == keys::model::from || key == keys::model::hubName || key == keys::model::hubCommit)
      return !withBase;
    return !isWithin(key, "lora") && key != keys::model::vocabSize;
  });
  return layer;
}

void addAdapterLayer(std::vector<Layer> &layers, const Config *resumed) {
  const SettingValue path = topValue(layers, keys::lora::from);
  if (isNull(path))
    return;
  const bool withBase = isNull(topValue(layers, keys::model::from));
  if (withBase) // A null would hide the adapter's base.
    for (Layer &layer : layers)
      layer.settings.erase(keys::model::from);
  const std::string before =
      resumed && resumed->has(keys::lora::from) ? (*resumed)[keys::lora::from] : "";
  std::string folder = std::get<std::string>(path);
  if (Layer *layer = layerWithHubName(layers, keys::lora::from); layer && folder != before) {
    auto &name = std::get<std::string>(layer->settings[keys::lora::from]);
    name = folder = isSnapshotOf(name, before)
                        ? before
                        : downloadFromHub(name, HubFiles::WithWeights).folder.native();
  }
  if (resumed && folder == before) {
    layers.insert(layers.begin(), adapterKeysOf(*resumed, withBase));
    return;
  }
  const AdapterFolder adapter(folder);
  Layer layer = adapter.keys();
  if (withBase)
    layer.settings[keys::model::from] = adapter.base("'model.from'");
  layers.insert(layers.begin(), std::move(layer));
}

} // namespace gptc
