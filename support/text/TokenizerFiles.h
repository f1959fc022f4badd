// Which files hold a tokenizer, and how they are read and replaced.
#pragma once

#include "support/contract/RunFiles.h"
#include "support/text/Codec.h"

#include <filesystem>

namespace gptc {

/// The files that accompany a `tokenizer.json`, and are copied with it.
constexpr const char *companionFiles[] = {"tokenizer_config.json", "special_tokens_map.json",
                                          "added_tokens.json", "chat_template.jinja",
                                          "chat_template.json"};

/// The Python module that is exported with a qwen2 model that uses another family's tokenizer.
constexpr const char *plainTokenizerModule = "tokenization_plain.py";
constexpr const char *chatTemplatesFolder = "additional_chat_templates";

/// Whether a file of this name in a model's folder belongs to a tokenizer of any kind.
bool isTokenizerFile(const std::string &name);

/// `a.vocabulary.json` for `a.bin`.
std::filesystem::path alphabetBeside(const std::filesystem::path &tokenFile);

/// The folder's most informative tokenizer file, even if its kind is unsupported.
std::optional<std::filesystem::path> findTokenizerFile(const std::filesystem::path &folder);
/// Loads a tokenizer, detecting the format from the file's contents. Throws `InputError`.
std::shared_ptr<const Codec> readTokenizerFile(const std::filesystem::path &file);
/// The bytes of a regular file of at most 64 MiB.
std::string readBounded(const std::filesystem::path &file);

/// The text of a run's `runFiles::tokenizer`.
std::string printAlphabet(const Codec &codec, const std::string &seal = "");
/// Writes `files` into `folder`, and removes any files left there by another tokenizer.
void replaceTokenizerFiles(const std::filesystem::path &folder, const NamedFiles &files);

} // namespace gptc
