// The parts of an Axolotl recipe's import. The defaults are those of Axolotl 0.19.
#pragma once

#include "Source.h"

namespace gptc::axolotl {

/// The strings of a list, or a single string as a list of one. Throws `InputError`.
std::vector<std::string> takeWords(Source &source, const std::string &name);

/// The base model, its quantization and its adapter. `overrides` are keys of its config.json.
void translateModel(Source &source, const nlohmann::json &overrides);
/// The datasets, their template and their tokens. Each list of datasets is keyed by its indices.
void translateData(Source &source);
/// Lists or refuses the settings that have no counterpart.
void applyRules(Source &source);

} // namespace gptc::axolotl
