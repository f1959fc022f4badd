// Each step rounds to fp32 where PyTorch does, since at position 100,000 the last bit of a
// frequency can be worth 0.006 radians. PyTorch computes number / tensor as a multiplication by the
// tensor's reciprocal.
#include "RotaryFrequencies.h"

#include <cmath>
#include <numbers>

namespace gptc {

/// Llama 3 scales down the frequencies that complete few turns within the original context, keeps
/// the high frequencies, and interpolates in between.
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
  // Keep the product and the sum in separate statements, or they could fuse into an FMA, which
  // rounds only once.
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
