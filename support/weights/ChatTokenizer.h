// The files from which transformers loads a model's tokenizer and chat template. gptc need not
// support that tokenizer itself, since the Python package tokenizes conversations.
#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace gptc {

/// Failures throw `InputError`.
class ChatTokenizer {
public:
  static constexpr const char *templateName = "chat_template.jinja";

  /// Takes a Hugging Face folder, a run, a checkpoint, or a tokenizer's file.
  explicit ChatTokenizer(const std::filesystem::path &path);

  /// The text of a template's file, as transformers reads it.
  static std::string readTemplate(const std::filesystem::path &file);

  /// Replaces the model's templates with this file's.
  void useTemplate(const std::filesystem::path &file);
  /// The default template, or nothing if there is none.
  std::string chatTemplate() const;
  /// Changes when a file does.
  std::string hash() const;
  /// The keys by which a request to the Python package names the tokenizer.
  nlohmann::json request() const;

private:
  void addFilesOf(const std::filesystem::path &folder);
  /// Files in the cache that take the place of some of `files`.
  std::map<std::string, std::filesystem::path> exportedFiles() const;

  std::filesystem::path origin, ownTemplate;
  std::map<std::string, std::filesystem::path> files; ///< By their names in a model's folder.
};

} // namespace gptc
