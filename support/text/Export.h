// Tokenizer files for transformers.
#pragma once

#include "support/text/Codec.h"

#include <filesystem>

namespace gptc {

enum class Spelling { Plain, ByteLevel };

/// A `tokenizer.json` without merges, in which `symbols[i]` has the id i.
std::string describeAlphabet(const std::vector<std::string> &symbols, Spelling spelling);

/// The codec's files, with a configuration under which `AutoTokenizer` follows `tokenizer.json` as
/// it is written. That depends on the `config.json` in `folder`.
NamedFiles filesForTransformers(const Codec &codec, const std::filesystem::path &folder);

} // namespace gptc
