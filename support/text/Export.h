// Tokenizer files for transformers.
#pragma once

#include "support/text/Codec.h"

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

namespace gptc {

enum class Spelling { Plain, ByteLevel };

/// A `tokenizer.json` without merges, in which `symbols[i]` has the id i.
std::string describeAlphabet(const std::vector<std::string> &symbols, Spelling spelling);

/// The `decoder` of a `tokenizer.json` for SentencePiece's BPE.
nlohmann::json sentencePieceDecoder(bool stripsFirstSpace);

/// Returns the codec's files, with a tokenizer_config.json that makes `AutoTokenizer` follow
/// `tokenizer.json` exactly. That configuration depends on the `config.json` in `folder`, and
/// allows at least `sequence` tokens.
NamedFiles filesForTransformers(const Codec &codec, const std::filesystem::path &folder,
                                int64_t sequence);

} // namespace gptc
