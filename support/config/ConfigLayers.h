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

/// The same for one that gptc wrote, in which every path has grown to its full length.
std::string readResolvedConfiguration(const std::filesystem::path &file);

Layer fileLayer(const std::filesystem::path &file);
Layer assignmentLayer(const std::string &assignment);
/// Only what a run's configuration says of its model.
Layer modelKeysOf(Layer run);
/// The `model.*` keys of what `model.from` names. A graph needs none, so it may name bare weights,
/// or a model of any family.
Layer modelLayer(const std::filesystem::path &from, bool forGraph);

/// If a layer names a graph, drops the model that those below it describe, and makes the graph the
/// family. Throws `InputError` if it is given another.
void letGraphReplaceFamily(std::span<Layer> layers);

/// The checked value that the last layer to mention a key gives it, or null.
SettingValue topValue(std::span<const Layer> layers, std::string_view key);

/// The layer with canonical keys and checked values, less the keys that have no effect.
/// Throws `InputError` for any that is unknown or unsupported.
Settings checkLayer(const Layer &layer, const FamilyKeys &family);

/// Lays checked settings over others. A null removes what lies below.
void overlay(Settings &below, const Settings &above);

/// Throws `InputError` for a key that is wrong whatever the family.
void refuseStrangeKeys(const Layer &layer);

} // namespace gptc
