// Which files hold a tokenizer, and how they are read and replaced.
#pragma once

#include "support/text/Codec.h"

#include <filesystem>

namespace gptc {

/// In a run's folder: the first for bytes and characters, the second for BPE.
constexpr const char *alphabetFile = "vocabulary.json", *runTokenizerFolder = "tokenizer";

/// What lies beside a `tokenizer.json`, and travels with it.
constexpr const char *companionFiles[] = {"tokenizer_config.json", "special_tokens_map.json",
                                          "added_tokens.json", "chat_template.jinja",
                                          "chat_template.json"};

/// `a.vocabulary.json` for `a.bin`.
std::filesystem::path alphabetBeside(const std::filesystem::path &tokenFile);

/// The file that says most about the folder's tokenizer, be it of a kind that is not supported.
std::optional<std::filesystem::path> findTokenizerFile(const std::filesystem::path &folder);
/// Tells the format by the contents. Throws `InputError`.
std::shared_ptr<const Codec> readTokenizerFile(const std::filesystem::path &file);
/// The bytes of a regular file of at most 64 MiB.
std::string readBounded(const std::filesystem::path &file);

void writeAlphabet(const Codec &codec, const std::filesystem::path &file);
/// Also removes what another tokenizer left in the folder.
void replaceTokenizerFiles(const std::filesystem::path &folder, const NamedFiles &files);

} // namespace gptc
