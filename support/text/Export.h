// Tokenizer files for transformers.
#pragma once

#include "support/text/Codec.h"

#include <filesystem>

namespace gptc {

enum class Spelling { Plain, ByteLevel };

/// A `tokenizer.json` without merges, in which `symbols[i]` has the id i.
std::string describeAlphabet(const std::vector<std::string> &symbols, Spelling spelling);

/// The codec's files, with a configuration under which `AutoTokenizer` follows `tokenizer.json` as
/// it is written. That depends on the `config.json` in `folder`, and allows `sequence` tokens.
NamedFiles filesForTransformers(const Codec &codec, const std::filesystem::path &folder,
                                int64_t sequence);

} // namespace gptc
