// How a model's keys derive from and constrain each other.
#pragma once

#include "support/Settings.h"

namespace gptc {

/// Each takes a family's keys with their defaults. They throw `InputError`, naming `origin`.
void finishGpt2(Settings &settings, const std::string &origin);
void finishRotaryModel(Settings &settings, const std::string &origin);

} // namespace gptc
