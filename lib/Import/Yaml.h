// Reads YAML as PyYAML's `safe_load` does, which is YAML 1.1.
#pragma once

#include "Translation.h"

namespace gptc {

/// Resolves aliases and merge keys. As in PyYAML, `yes` is true, `2e-4` is a string, and the last
/// of two equal keys counts; `out` gets a warning for that. Throws `InputError`.
nlohmann::json parseYaml(std::string_view text, const std::string &origin, Translation &out);

} // namespace gptc
