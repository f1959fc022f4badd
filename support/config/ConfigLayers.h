// The sources of a configuration, and how they combine.
#pragma once

#include "support/config/ConfigValues.h"
#include "support/config/ModelKeys.h"

namespace gptc {

/// The settings of one file or one `--set`, as written.
struct Layer {
  Settings settings;
  Origin origin;
};

/// Throws `InputError`, also for a file that is too large to be a configuration.
std::string readConfiguration(const std::filesystem::path &file);

/// Like `readConfiguration`, with a larger size limit: for a file that gptc wrote, in which all
/// paths are absolute.
std::string readResolvedConfiguration(const std::filesystem::path &file);

Layer fileLayer(const std::filesystem::path &file);
Layer assignmentLayer(const std::string &assignment);
/// Keeps only the keys of a run's configuration that describe its model.
Layer modelKeysOf(Layer run);
/// Reads the `model.*` keys of `from`, the value of `model.from`. A custom graph (`forGraph`) needs
/// no such keys, so `from` may then be bare weights or a model of any family.
Layer modelLayer(const std::filesystem::path &from, bool forGraph);

/// If a layer sets `model.graph`, drops the model keys of the layers below it and sets the family
/// to "graph". Throws `InputError` if another family is also set.
void letGraphReplaceFamily(std::span<Layer> layers);

/// The checked value of `key` in the last layer that sets it, or null.
SettingValue topValue(std::span<const Layer> layers, std::string_view key);

/// Returns the layer's settings with canonical keys and checked values, without the keys that have
/// no effect. Throws `InputError` for an unknown or unsupported key.
Settings checkLayer(const Layer &layer, const FamilyKeys &family);

/// Applies the checked settings `above` to `below`. A null value removes the key.
void overlay(Settings &below, const Settings &above);

/// Throws `InputError` for a key that is invalid in every family.
void refuseUnknownKeys(const Layer &layer);

} // namespace gptc
