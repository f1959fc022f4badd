// The defaults and the rules of the keys that choose the objective.
#pragma once

#include "support/config/Settings.h"

namespace gptc {

/// Adds the objective that the other keys imply, and that objective's defaults. Throws
/// `InputError` for a key that the objective has no use for.
void implyObjective(const Settings &stated, Settings &implied, const std::string &origin);

/// Whether `key` chooses or describes the objective.
bool isObjectiveKey(std::string_view key);

} // namespace gptc
