// The keys that `lora.from` gives a configuration.
#pragma once

#include "support/config/Config.h"
#include "support/config/ConfigLayers.h"

namespace gptc {

/// If the layers set `lora.from`, puts the adapter's keys below them, with its base as `model.from`
/// unless they set that. Downloads a hub name. A `resumed` run that started from the same adapter
/// gives the keys instead, so that the adapter is not needed again. Throws `InputError` and
/// `RunError`.
void addAdapterLayer(std::vector<Layer> &layers, const Config *resumed);

} // namespace gptc
