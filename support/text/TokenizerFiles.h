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

/// What an export of a qwen2 model with another family's tokenizer needs.
constexpr const char *plainTokenizerModule = "tokenization_plain.py";
constexpr const char *chatTemplatesFolder = "additional_chat_templates";

/// Whether this, in a model's folder, is a part of its tokenizer, of whatever kind.
bool isTokenizerFile(const std::string &name);

/// `a.vocabulary.json` for `a.bin`.
std::filesystem::path alphabetBeside(const std::filesystem::path &tokenFile);

/// The file that says most about the folder's tokenizer, be it of a kind that is not supported.
std::optional<std::filesystem::path> findTokenizerFile(const std::filesystem::path &folder);
/// Tells the format by the contents. Throws `InputError`.
std::shared_ptr<const Codec> readTokenizerFile(const std::filesystem::path &file);
/// The bytes of a regular file of at most 64 MiB.
std::string readBounded(const std::filesystem::path &file);

/// The text of an `alphabetFile`.
std::string printAlphabet(const Codec &codec, const std::string &seal = "");
/// Also removes what another tokenizer left in the folder.
void replaceTokenizerFiles(const std::filesystem::path &folder, const NamedFiles &files);

} // namespace gptc
