// How a model's keys derive from and constrain each other.
#pragma once

#include "support/config/Settings.h"

namespace gptc {

/// Every family has these. The first turns its MLPs into experts, and the others need it.
inline constexpr const char *expertKeys[] = {
    "model.num_local_experts",     "model.num_experts_per_tok",  "model.router_softmax",
    "model.output_router_logits",  "model.router_aux_loss_coef", "model.router_aux_loss_convention",
    "model.router_aux_loss_scope", "model.router_z_loss_coef"};

/// Those of them that transformers lacks.
inline constexpr const char *ownExpertKeys[] = {
    "model.router_softmax", "model.router_aux_loss_convention", "model.router_aux_loss_scope",
    "model.router_z_loss_coef"};

/// Each takes a family's keys with their defaults. They throw `InputError`, naming `origin`.
void finishGpt2(Settings &settings, const std::string &origin);
void finishGraph(Settings &settings, const std::string &origin);
void finishRotaryModel(Settings &settings, const std::string &origin);

} // namespace gptc
