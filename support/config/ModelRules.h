// How a model's keys derive from and constrain each other.
#pragma once

#include "support/config/Keys.h"
#include "support/config/Settings.h"

namespace gptc {

/// Every family has these. The first turns its MLPs into experts, and the others need it.
inline constexpr KeyName expertKeys[] = {
    keys::model::numLocalExperts,    keys::model::numExpertsPerTok,
    keys::model::routerSoftmax,      keys::model::outputRouterLogits,
    keys::model::routerAuxLossCoef,  keys::model::routerAuxLossConvention,
    keys::model::routerAuxLossScope, keys::model::routerZLossCoef};

/// Those of them that transformers lacks.
inline constexpr KeyName ownExpertKeys[] = {
    keys::model::routerSoftmax, keys::model::routerAuxLossConvention,
    keys::model::routerAuxLossScope, keys::model::routerZLossCoef};

/// Each takes a family's keys with their defaults. They throw `InputError`, naming `origin`.
void finishGpt2(Settings &settings, const std::string &origin);
void finishGraph(Settings &settings, const std::string &origin);
void finishRotaryModel(Settings &settings, const std::string &origin);

} // namespace gptc
