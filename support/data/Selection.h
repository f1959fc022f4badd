// The files of a run's three sets.
#pragma once

#include "support/config/Config.h"
#include "support/data/DataFiles.h"

#include <array>

namespace gptc {

inline constexpr TypedKey<DataSources> dataKeys[] = {keys::data::train, keys::data::validation,
                                                     keys::data::test};

/// An entry of a list of data sources, with the files that it expands to.
struct DataEntry {
  DataSource source;
  DataFiles files;
};

/// In the order of `dataKeys`.
using DataSelection = std::array<std::vector<DataEntry>, 3>;
/// The entries of all three sets.
std::vector<DataEntry> allEntries(const DataSelection &data);

// Expands `sources` to files. Globs skip the files of `run` and of any other run. Throws
// `InputError`.

std::vector<DataEntry> selectFiles(std::span<const DataSource> sources,
                                   const std::filesystem::path &run = {});

/// Selects the files of all three sets, like `selectFiles`. A glob also skips files that another
/// set names explicitly, or matches with a narrower glob. If neither of two globs is narrower, the
/// held-out set keeps the files that both match. Throws `InputError`.
DataSelection selectData(const Config &config, const std::filesystem::path &run = {});

} // namespace gptc
