// Makes `gptc train` run `gptc check` once for each combination of GPU, driver and gptc build.
#pragma once

#include "support/config/Config.h"

namespace gptc {

/// Checks a shrunken copy of the settled `config`, unless the cache remembers a pass. Does nothing
/// unless the target is a real GPU. Throws `RunError`, which names a report, if the check fails.
void requireCheckedGpu(const Config &config);

/// Records that this machine's GPU has passed with the shrunken model `small`.
void rememberCheckedGpu(const Config &small);

} // namespace gptc
