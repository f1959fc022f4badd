// Makes the small model that `gptc check` trains.
#pragma once

#include "support/config/Config.h"

namespace gptc {

/// Returns a model with the same family, head size, dropout and precision that trains very quickly.
/// It has no data yet, and reads no weights.
Config shrink(const Config &requested);

} // namespace gptc
