// The files of a run's three sets.
#pragma once

#include "support/config/Config.h"
#include "support/data/DataFiles.h"

#include <array>

namespace gptc {

inline constexpr TypedKey<DataSources> dataKeys[] = {keys::data::train, keys::data::validation,
                                                     keys::data::test};

/// An entry of a list, with the files that it stands for.
struct DataEntry {
  DataSource source;
  DataFiles files;
};

/// In the order of `dataKeys`.
using DataSelection = std::array<std::vector<DataEntry>, 3>;

// Both throw `InputError`. A glob leaves out what `run`, or any other run, holds.

std::vector<DataEntry> selectFiles(std::span<const DataSource> sources,
                                   const std::filesystem::path &run = {});

/// A glob also leaves out the files that another set names outright, or with a narrower glob.
/// Where neither of two globs is narrower, the held-out set keeps what both match.
DataSelection selectData(const Config &config, const std::filesystem::path &run = {});

} // namespace gptc
