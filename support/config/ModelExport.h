// A model's configuration as transformers reads it.
#pragma once

#include "support/config/Config.h"

#include <nlohmann/json.hpp>

namespace gptc {

// `endOfDocument` is the tokenizer's, which the run has learnt. Generation stops on it, and on the
// source's end tokens too. Both throw `InputError`.

/// The text of a config.json for float32 weights, in the spellings that transformers 4 and 5 both
/// read. A gpt2 model always has biases there. `model.vocab_size` must be resolved. `others` are
/// the source's keys that gptc has no use for. Refuses a model that transformers would.
std::string huggingFaceConfig(const Config &config, std::optional<int64_t> endOfDocument,
                              nlohmann::json others = nlohmann::json::object());

/// The text of the source's generation_config.json, for a model with that config.json.
std::string huggingFaceGenerationConfig(const std::filesystem::path &file,
                                        const std::string &modelConfig,
                                        std::optional<int64_t> endOfDocument);

} // namespace gptc
