// How a model's keys derive from and constrain each other.
#pragma once

#include "support/config/Keys.h"
#include "support/config/Settings.h"

namespace gptc {

/// The mixture-of-experts keys, which every family accepts. `model.num_local_experts` turns the
/// MLPs into experts, and the other keys require it.
inline constexpr KeyName expertKeys[] = {
    keys::model::numLocalExperts,    keys::model::numExpertsPerTok,
    keys::model::routerSoftmax,      keys::model::outputRouterLogits,
    keys::model::routerAuxLossCoef,  keys::model::routerAuxLossConvention,
    keys::model::routerAuxLossScope, keys::model::routerZLossCoef};

/// The `expertKeys` that transformers lacks.
inline constexpr KeyName ownExpertKeys[] = {
    keys::model::routerSoftmax, keys::model::routerAuxLossConvention,
    keys::model::routerAuxLossScope, keys::model::routerZLossCoef};

/// The keys of `model.rope_scaling`.
inline constexpr KeyName rotaryScalingKeys[] = {
    keys::model::ropeScalingRopeType,
    keys::model::ropeScalingFactor,
    keys::model::ropeScalingLowFreqFactor,
    keys::model::ropeScalingHighFreqFactor,
    keys::model::ropeScalingOriginalMaxPositionEmbeddings,
    keys::model::ropeScalingAttentionFactor,
    keys::model::ropeScalingBetaFast,
    keys::model::ropeScalingBetaSlow,
    keys::model::ropeScalingMscale,
    keys::model::ropeScalingMscaleAllDim,
    keys::model::ropeScalingTruncate,
    keys::model::ropeScalingShortFactor,
    keys::model::ropeScalingLongFactor};

/// The implementations of `FamilyKeys::finish`. `settings` must already hold the family's defaults.
/// They throw `InputError`, naming `origin`.
void finishGpt2(Settings &settings, const std::string &origin);
void finishGraph(Settings &settings, const std::string &origin);
void finishRotaryModel(Settings &settings, const std::string &origin);
/// For a rotary family in which transformers does not apply `model.sliding_window`.
void finishWithoutWindow(Settings &settings, const std::string &origin);
void finishPhi3(Settings &settings, const std::string &origin);
void finishGptOss(Settings &settings, const std::string &origin);

} // namespace gptc
