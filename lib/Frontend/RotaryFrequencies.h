// The rotary frequency of each pair of a head's elements.
#pragma once

#include "support/config/CompileConfig.h"

namespace gptc {

struct RotaryFrequencies {
  std::vector<float> radians; ///< For each position.
  double scale = 1;           ///< Multiplies the cosines and the sines.
};

/// For the part of a head that `model.partial_rotary_factor` rotates.
RotaryFrequencies plainFrequencies(CompileConfig config, int64_t headSize, double base);
/// The same for `model.rope_theta`, with the scaling that `model.rope_scaling` asks for.
RotaryFrequencies scaledFrequencies(CompileConfig config, int64_t headSize);

/// YaRN's correction of attention's temperature, with a weight such as `mscale`.
double yarnMagnitude(CompileConfig config, double weight);

} // namespace gptc
