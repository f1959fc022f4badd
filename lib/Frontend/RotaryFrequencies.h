// How fast each pair of a head's lanes turns.
#pragma once

#include "support/config/CompileConfig.h"

namespace gptc {

/// In radians a position, with the scaling that `model.rope_scaling` asks for.
std::vector<float> rotaryFrequencies(CompileConfig config);

} // namespace gptc
