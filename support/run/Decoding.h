// How `sample` and `chat` choose each token, and when they stop.
#pragma once

#include "support/config/Arguments.h"
#include "support/text/Tokenizer.h"
#include "support/weights/SavedModel.h"

namespace gptc {

/// The names are those of transformers' `GenerationConfig`.
struct Decoding {
  int64_t maxNewTokens;
  double temperature; ///< 0 is greedy.
  int64_t topK = 0;   ///< 0 keeps all tokens.
  double topP = 1, minP = 0, repetitionPenalty = 1;
  std::set<int32_t> endTokens = {};
  uint64_t seed = 0;
  /// The keys of generation_config.json that would change transformers' result, and that gptc
  /// lacks.
  std::vector<std::string> ignoredKeys = {};
};

/// What a command line says about decoding.
struct DecodingOptions {
  /// `tokens` and `temperature` describe the defaults for a model without a generation_config.json.
  static CommandSyntax addTo(CommandSyntax syntax, const std::string &tokens, double temperature);
  /// Throws `InputError`.
  explicit DecodingOptions(const Arguments &arguments);

  /// These options over the model's generation_config.json, or over `usual` if it has none. Throws
  /// `InputError`.
  Decoding resolve(Decoding usual, const SavedModel &model, const Config &config,
                   const std::optional<Tokenizer> &tokenizer) const;

  std::optional<int64_t> tokens, topK, seed;
  std::optional<double> temperature, topP;
};

/// Makes a run's generation_config.json also stop on `ends`. Throws `InputError` and `RunError`.
void addEndTokens(const std::filesystem::path &run, const Config &config,
                  const std::set<int32_t> &ends);

} // namespace gptc
