// A model's configuration as transformers reads it.
#pragma once

#include "support/Config.h"

namespace gptc {

/// The text of a config.json for float32 weights, in the spellings that transformers 4 and 5 both
/// read. `endOfDocument` is the tokenizer's, for a model that names no end token of its own. A gpt2
/// model always has biases there. `model.vocab_size` must be resolved. Throws `InputError` for a
/// model that transformers would refuse.
std::string huggingFaceConfig(const Config &config, std::optional<int64_t> endOfDocument);

} // namespace gptc
