// Each step rounds to fp32 where PyTorch does, since at position 100,000 the last bit of a
// frequency can be worth 0.006 radians. PyTorch computes number / tensor as a multiplication by the
// tensor's reciprocal.
#include "RotaryFrequencies.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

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

/// For each pair, the positions in which it turns by one radian.
static std::vector<float> plainPeriods(CompileConfig config, int64_t headSize, double base) {
  const int64_t pairs = static_cast<int64_t>(static_cast<double>(headSize) *
                                             config.valueOr(keys::model::partialRotaryFactor, 1)) /
                        2;
  std::vector<float> periods;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const double exponent = static_cast<float>(pair) / static_cast<float>(pairs);
    periods.push_back(static_cast<float>(std::pow(double{static_cast<float>(base)}, exponent)));
  }
  return periods;
}

double yarnMagnitude(CompileConfig config, double weight) {
  return 1 + 0.1 * weight * std::log(config.valueOr(keys::model::ropeScalingFactor, 1));
}

/// YaRN is like Llama 3's scaling, but interpolates over the pairs' indices.
static RotaryFrequencies scaleAsYarn(std::span<const float> periods, CompileConfig config) {
  const auto lanes = static_cast<double>(2 * periods.size());
  const auto pairWithTurns = [&](double turns) {
    const auto context =
        static_cast<double>(config[keys::model::ropeScalingOriginalMaxPositionEmbeddings]);
    return lanes * std::log(context / (turns * 2 * std::numbers::pi)) /
           (2 * std::log(config[keys::model::ropeTheta]));
  };
  double first = pairWithTurns(config.valueOr(keys::model::ropeScalingBetaFast, 32));
  double last = pairWithTurns(config.valueOr(keys::model::ropeScalingBetaSlow, 1));
  if (config.valueOr(keys::model::ropeScalingTruncate, true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, lanes - 1);
  const auto ramp = static_cast<float>(last == first ? 0.001 : last - first);

  RotaryFrequencies scaled;
  const auto factor = static_cast<float>(config[keys::model::ropeScalingFactor]);
  for (const float period : periods) {
    const auto pair = static_cast<float>(scaled.radians.size());
    const float share = 1 - std::clamp((pair - static_cast<float>(first)) / ramp, 0.0F, 1.0F);
    const float slowed = 1 / (factor * period) * (1 - share);
    const float kept = 1 / period * share;
    scaled.radians.push_back(slowed + kept);
  }
  const double above = config.valueOr(keys::model::ropeScalingMscale, 0);
  const double below = config.valueOr(keys::model::ropeScalingMscaleAllDim, 0);
  scaled.scale = config.valueOr(keys::model::ropeScalingAttentionFactor,
                                above > 0 && below > 0
                                    ? yarnMagnitude(config, above) / yarnMagnitude(config, below)
                                    : yarnMagnitude(config, 1));
  return scaled;
}

/// transformers chooses the divisors by each batch's longest sample, which would make training
/// depend on the layout. Here `train.seq_len` chooses them.
static RotaryFrequencies scaleAsLongRope(std::span<const float> periods, CompileConfig config) {
  const int64_t context = config[keys::model::ropeScalingOriginalMaxPositionEmbeddings];
  const Numbers divisors =
      config[config[keys::train::seqLen] > context ? keys::model::ropeScalingLongFactor
                                                   : keys::model::ropeScalingShortFactor];
  RotaryFrequencies scaled;
  for (size_t pair = 0; pair < periods.size(); ++pair)
    scaled.radians.push_back(1 / (static_cast<float>(divisors[pair]) * periods[pair]));
  scaled.scale = config.valueOr(
      keys::model::ropeScalingAttentionFactor,
      std::sqrt(1 + std::log(config[keys::model::ropeScalingFactor]) / std::log(context)));
  return scaled;
}

RotaryFrequencies plainFrequencies(CompileConfig config, int64_t headSize, double base) {
  RotaryFrequencies plain;
  for (const float period : plainPeriods(config, headSize, base))
    plain.radians.push_back(1 / period);
  return plain;
}

RotaryFrequencies scaledFrequencies(CompileConfig config, int64_t headSize) {
  const std::string type = config[keys::model::ropeScalingRopeType];
  const double base = config[keys::model::ropeTheta];
  if (type == "yarn")
    return scaleAsYarn(plainPeriods(config, headSize, base), config);
  if (type == "longrope")
    return scaleAsLongRope(plainPeriods(config, headSize, base), config);
  RotaryFrequencies scaled = plainFrequencies(config, headSize, base);
  for (float &frequency : scaled.radians) {
    if (type == "llama3")
      frequency = scaleAsLlama3(frequency, config);
    else if (type == "linear")
      frequency /= static_cast<float>(config[keys::model::ropeScalingFactor]);
  }
  return scaled;
}

} // namespace gptc
