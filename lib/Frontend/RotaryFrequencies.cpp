// Each step rounds to fp32 where PyTorch's does, since at position 100,000 the last bit of a
// frequency can be worth 0.006 radians. PyTorch divides a number by a tensor through its
// reciprocal.
#include "RotaryFrequencies.h"

#include <cmath>
#include <numbers>

namespace gptc {

/// Llama 3 slows the pairs that turn rarely within the original context, leaves those that turn
/// often, and blends the two in between.
static float scaleAsLlama3(float frequency, CompileConfig config) {
  const auto factor = static_cast<float>(config[keys::model::ropeScalingFactor]);
  const double fewTurns = config[keys::model::ropeScalingLowFreqFactor];
  const double manyTurns = config[keys::model::ropeScalingHighFreqFactor];
  const auto context =
      static_cast<float>(config[keys::model::ropeScalingOriginalMaxPositionEmbeddings]);
  const float period = 1 / frequency * (2 * std::numbers::pi_v<float>);
  if (period < static_cast<float>(context / manyTurns))
    return frequency;
  if (period > static_cast<float>(context / fewTurns))
    return frequency / factor;
  // A product and a sum in one expression could be contracted, and then round only once.
  const float turns = 1 / period * context;
  const float share =
      (turns - static_cast<float>(fewTurns)) / static_cast<float>(manyTurns - fewTurns);
  const float kept = share * frequency;
  return (1 - share) * frequency / factor + kept;
}

std::vector<float> rotaryFrequencies(CompileConfig config) {
  const int64_t pairs = config[keys::model::headDim] / 2;
  const double base = static_cast<float>(config[keys::model::ropeTheta]);
  const bool scaled = config.is(keys::model::ropeScalingRopeType, "llama3");
  std::vector<float> frequencies;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const double exponent = static_cast<float>(pair) / static_cast<float>(pairs);
    const float frequency = 1 / static_cast<float>(std::pow(base, exponent));
    frequencies.push_back(scaled ? scaleAsLlama3(frequency, config) : frequency);
  }
  return frequencies;
}

} // namespace gptc
