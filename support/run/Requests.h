// The command lines of `train`, `sample`, `chat` and `eval`, which gptc and its executables both
// read.
#pragma once

#include "support/config/Arguments.h"
#include "support/data/Corpus.h"
#include "support/data/Preparation.h"
#include "support/run/Decoding.h"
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
  /// Reads the one positional word, `--checkpoint`, `--tokenizer` and `--base`, and downloads what
  /// they name on the hub. Throws `InputError`.
  explicit ModelRequest(const Arguments &arguments);

  /// Adds those options, and says what a model is.
  static CommandSyntax withOptions(CommandSyntax syntax);

  /// Throws `InputError`.
  SavedModel find() const;
  /// The tokenizer that `--tokenizer` names, or else the model's own. Throws `InputError`.
  std::optional<Tokenizer> tokenizerFor(const SavedModel &model) const;
  /// Likewise, but none if gptc does not support the tokenizer's kind.
  std::optional<Tokenizer> supportedTokenizerFor(const SavedModel &model) const;
  /// Likewise, for the Python package. `data.chat_template` replaces its template.
  ChatTokenizer chatTokenizerFor(const SavedModel &model, const Config &config) const;

  std::filesystem::path source;
  std::string checkpoint;
  std::optional<std::string> tokenizer, base;
};

/// Reads ids that are separated by spaces. Throws `InputError`, whose message `what` starts.
std::vector<int32_t> parseIds(const std::string &text, int64_t vocabulary, const char *what);

struct SampleRequest {
  static CommandSyntax syntax();
  /// Throws `InputError`.
  explicit SampleRequest(const Arguments &arguments);

  /// Returns the prompt's ids, at least one. Without a tokenizer, the prompt must be ids separated
  /// by spaces. Throws `InputError`.
  std::vector<int32_t> encodePrompt(const std::optional<Tokenizer> &tokenizer,
                                    int64_t vocabulary) const;
  Decoding decodingFor(const SavedModel &saved, const Config &config,
                       const std::optional<Tokenizer> &tokenizer) const;

  ModelRequest model;
  std::string prompt;
  DecodingOptions options;
  bool ignoresEnd;
};

struct ChatRequest {
  static CommandSyntax syntax();
  /// Throws `InputError`.
  explicit ChatRequest(const Arguments &arguments);

  Decoding decodingFor(const SavedModel &saved, const Config &config,
                       const std::optional<Tokenizer> &tokenizer) const;

  ModelRequest model;
  std::optional<std::string> system;
  DecodingOptions options;
};

struct EvalRequest {
  static CommandSyntax syntax();
  /// Throws `InputError`.
  explicit EvalRequest(const Arguments &arguments);

  /// The files, in formats that gptc reads. Throws `InputError`, as does `openData`.
  std::vector<DataEntry> prepareData(const SavedModel &saved, const Config &config) const;
  Dataset openData(std::span<const DataEntry> entries, const SavedModel &saved,
                   const Config &config) const;

  ModelRequest model;
  std::vector<DataSource> data;
  int64_t maxTokens;
  bool json;
};

} // namespace gptc
