// Describes a dataset for the startup banner.
#pragma once

#include "support/data/Dataset.h"

namespace gptc {

/// Returns one line for the whole set and, if it has several sources, one for each of the first
/// few. `drawn` is the number of samples to be trained on, which gives the passes over each blended
/// source.
std::vector<std::string> summarize(const Dataset &dataset, int64_t sequence,
                                   std::optional<int64_t> drawn = {});

} // namespace gptc
