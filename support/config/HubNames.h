// Lets a configuration name a model or a tokenizer as the hub does.
#pragma once

#include "support/config/Config.h"
#include "support/config/ConfigLayers.h"
#include "support/system/Hub.h"

namespace gptc {

/// The layer that has the last word on `key`, if that word is a hub name.
Layer *layerWithHubName(std::span<Layer> layers, KeyName key);

/// Where `model.from`, `data.tokenizer` or `distill.teacher` is a hub name, replaces it with the
/// downloaded folder. Only `model.from` is pinned: its name and commit are recorded, and a
/// `resumed` run keeps that commit, and does not download it again. Throws `InputError` and
/// `RunError`.
void replaceHubNames(std::span<Layer> layers, const Config *resumed, HubFiles files);

} // namespace gptc
