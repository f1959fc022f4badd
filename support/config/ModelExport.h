// A model's configuration as transformers reads it.
#pragma once

#include "support/config/Config.h"
#include "support/contract/Target.h"

#include <nlohmann/json.hpp>

namespace gptc {

// In both functions, `endOfDocument` is the tokenizer's end token, which the model was trained on.
// Generation stops on it, and also on the source model's end tokens. Both throw `InputError`.

/// Returns a config.json for weights of `type`, with key names that transformers 4 and 5 both read.
/// An exported gpt2 model always has biases. `model.vocab_size` must be resolved. `others` are the
/// source model's keys that gptc does not use. Refuses a model that transformers would refuse.
std::string huggingFaceConfig(const Config &config, std::optional<int64_t> endOfDocument,
                              nlohmann::json others = nlohmann::json::object(),
                              ElementType type = ElementType::F32);

/// Throws `InputError` unless the file holds an object.
nlohmann::json readGenerationConfig(const std::filesystem::path &file);

/// Returns the source model's generation_config.json, `file`, with its end tokens updated for the
/// exported config.json, `modelConfig`.
std::string huggingFaceGenerationConfig(const std::filesystem::path &file,
                                        const std::string &modelConfig,
                                        std::optional<int64_t> endOfDocument);

} // namespace gptc
