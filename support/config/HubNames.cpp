#include "support/config/HubNames.h"

namespace gptc {

Layer *layerWithHubName(std::span<Layer> layers, KeyName key) {
  for (size_t i = layers.size(); i-- > 0;) {
    const auto setting = layers[i].settings.find(key);
    if (setting == layers[i].settings.end())
      continue;
    const auto *text = std::get_if<std::string>(&setting->second);
    return text && isHubName(*text, layers[i].origin.folder) ? &layers[i] : nullptr;
  }
  return nullptr;
}

void replaceHubNames(std::span<Layer> layers, const Config *resumed, HubFiles files) {
  if (Layer *layer = layerWithHubName(layers, keys::data::tokenizer)) {
    auto &name = std::get<std::string>(layer->settings[keys::data::tokenizer]);
    name = downloadFromHub(name, HubFiles::WithoutWeights).folder;
  }
  if (Layer *layer = layerWithHubName(layers, keys::distill::teacher)) {
    auto &name = std::get<std::string>(layer->settings[keys::distill::teacher]);
    name = downloadFromHub(name, files).folder;
  }
  // A name and a commit describe only the `model.from` of their own layer.
  for (Layer &layer : layers)
    if (layer.settings.contains(keys::model::from))
      for (const KeyName key : {keys::model::hubName, keys::model::hubCommit})
        layer.settings.try_emplace(key);
  Layer *layer = layerWithHubName(layers, keys::model::from);
  if (!layer)
    return;
  const std::string name = std::get<std::string>(layer->settings[keys::model::from]);
  const HubSnapshot snapshot =
      resumed && resumed->is(keys::model::hubName, name)
          ? HubSnapshot{(*resumed)[keys::model::from], (*resumed)[keys::model::hubCommit]}
          : downloadFromHub(name, files);
  layer->settings[keys::model::from] = snapshot.folder.native();
  layer->settings[keys::model::hubName] = name;
  layer->settings[keys::model::hubCommit] = snapshot.commit;
}

} // namespace gptc
