// The rotary frequency of each pair of a head's elements.
#pragma once

#include "support/config/CompileConfig.h"

namespace gptc {

/// Returns radians per position, with the scaling that `model.rope_scaling` asks for.
std::vector<float> rotaryFrequencies(CompileConfig config);

} // namespace gptc
