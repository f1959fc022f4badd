// The command lines of `train`, `sample` and `eval`, which gptc and its executables both read.
#pragma once

#include "support/config/Arguments.h"
#include "support/data/Corpus.h"
#include "support/weights/SavedModel.h"

namespace gptc {

struct TrainRequest {
  static CommandSyntax syntax();
  /// Throws `InputError`.
  static TrainRequest from(const Arguments &arguments);

  std::filesystem::path run;
  std::filesystem::path trace = {}; ///< If not empty, one step is profiled into it.
  std::vector<std::string> allowedChanges = {};
  std::optional<int64_t> checkpoint = {}; ///< The step to resume from, if not the newest.
  bool force = false; ///< Lets the trace and `debug.gradients` overwrite existing files.
};

/// The model that a command is to use.
struct ModelRequest {
  /// Reads the one positional word, `--checkpoint` and `--tokenizer`. Throws `InputError`.
  explicit ModelRequest(const Arguments &arguments);

  /// Adds `--checkpoint` and `--tokenizer`, and says what a model is.
  static CommandSyntax withOptions(CommandSyntax syntax);

  SavedModel find() const { return SavedModel::find(source, checkpoint); }
  /// The tokenizer that `--tokenizer` names, or else the model's own. Throws `InputError`.
  std::optional<Tokenizer> tokenizerFor(const SavedModel &model) const;

  std::filesystem::path source;
  std::string checkpoint;
  std::optional<std::string> tokenizer;
};

struct SampleRequest {
  static constexpr int64_t defaultTokens = 256;
  static constexpr double defaultTemperature = 0.8;

  static CommandSyntax syntax();
  /// Throws `InputError`.
  explicit SampleRequest(const Arguments &arguments);

  /// Returns the prompt's ids, at least one. Without a tokenizer, the prompt must be ids separated
  /// by spaces. Throws `InputError`.
  std::vector<int32_t> encodePrompt(const std::optional<Tokenizer> &tokenizer,
                                    int64_t vocabulary) const;

  ModelRequest model;
  std::string prompt;
  int64_t tokens;
  double temperature; ///< 0 is greedy.
  int64_t topK;       ///< 0 keeps all tokens.
  std::optional<int64_t> seed;
};

struct EvalRequest {
  static CommandSyntax syntax();
  /// Throws `InputError`.
  explicit EvalRequest(const Arguments &arguments);

  /// Throws `InputError`.
  Dataset openData(const SavedModel &saved, const Config &config) const;

  ModelRequest model;
  std::vector<DataSource> data;
  int64_t maxTokens;
  bool json;
};

} // namespace gptc
