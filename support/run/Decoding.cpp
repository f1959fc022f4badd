#include "support/run/Decoding.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/config/ModelExport.h"
#include "support/contract/RunFiles.h"

#include <nlohmann/json.hpp>

namespace gptc {

namespace {

/// A folder's generation_config.json, which is empty if there is no such file.
class GenerationConfig {
public:
  explicit GenerationConfig(const std::filesystem::path &folder)
      : file(folder / runFiles::generation),
        settings(isPresent(file) ? readGenerationConfig(file) : nlohmann::json::object()) {}

  /// Its own end tokens, or else those of the model's configuration.
  nlohmann::json endTokens(const Config &config) {
    nlohmann::json ids = settings["eos_token_id"];
    if (ids.is_null())
      ids = nlohmann::json::parse(config.toJson())["model"]["eos_token_id"];
    // Iterating over a number visits that number.
    if (!std::all_of(ids.begin(), ids.end(), std::mem_fn(&nlohmann::json::is_number_integer)))
      refuse("eos_token_id", "an id or a list of ids");
    return std::vector<nlohmann::json>(ids.begin(), ids.end());
  }

  void applyTo(Decoding &decoding) {
    if (!isPresent(file))
      return;
    decoding.maxNewTokens =
        std::llround(number("max_new_tokens", static_cast<double>(decoding.maxNewTokens), 0x1p62));
    decoding.repetitionPenalty = number("repetition_penalty", 1, 1e6);
    if (decoding.repetitionPenalty == 0)
      refuse("repetition_penalty", "above 0");
    decoding.temperature = 0;
    if (settings["do_sample"] == true) {
      decoding.temperature = number("temperature", 1, 1e6);
      // In transformers, a `top_k` of null turns the limit off, and only a missing one means 50.
      decoding.topK = std::llround(number("top_k", settings.contains("top_k") ? 0 : 50, 0x1p31));
      decoding.topP = number("top_p", 1, 1);
      decoding.minP = number("min_p", 0, 1);
    }
    static const nlohmann::json harmless = nlohmann::json::parse(R"({
        "num_beams": 1, "no_repeat_ngram_size": 0, "typical_p": 1, "min_new_tokens": 0,
        "min_length": 0, "epsilon_cutoff": 0, "eta_cutoff": 0, "penalty_alpha": 0,
        "bad_words_ids": [], "suppress_tokens": [], "begin_suppress_tokens": [],
        "sequence_bias": [], "stop_strings": [], "forced_eos_token_id": null})");
    for (const auto &[key, value] : harmless.items())
      if (!settings[key].is_null() && settings[key] != value)
        decoding.ignoredKeys.push_back(key);
  }

  const std::filesystem::path file;
  nlohmann::json settings;

private:
  double number(const char *key, double usual, double most) {
    const nlohmann::json &value = settings[key];
    if (value.is_null())
      return usual;
    if (!value.is_number() || value < 0 || value > most)
      refuse(key, strFormat("a number from 0 to {:g}", most));
    return value;
  }

  [[noreturn]] void refuse(const char *key, const std::string &expected) {
    throw InputError(
        strFormat("{}: '{}' must be {}, but is {}", file, key, expected, printJson(settings[key])));
  }
};

} // namespace

CommandSyntax DecodingOptions::addTo(CommandSyntax syntax, const std::string &tokens,
                                     double temperature) {
  syntax.options.insert(
      syntax.options.end(),
      {{"--tokens", "N", strFormat("The most tokens to generate (default {})", tokens)},
       {"--temperature", "X",
        strFormat("Divides the logits; 0 always takes the likeliest token (default {:g})",
                  temperature)},
       {"--top-k", "K", "Draw only from the K likeliest tokens"},
       {"--top-p", "P", "Draw only from the likeliest tokens whose probabilities add up to P"},
       {"--seed", "N", "The same seed gives the same text (default train.seed)"},
       setOption()});
  syntax.details += " The model's generation_config.json, if it has one, replaces the defaults.";
  return syntax;
}

DecodingOptions::DecodingOptions(const Arguments &arguments)
    : tokens(arguments.count("--tokens")), topK(arguments.count("--top-k")),
      seed(arguments.count("--seed")), temperature(arguments.number("--temperature")),
      topP(arguments.number("--top-p")) {
  if (topP > 1.0)
    throw InputError(strFormat("--top-p must be from 0 to 1, not {:g}", *topP));
}

Decoding DecodingOptions::resolve(Decoding usual, const SavedModel &model, const Config &config,
                                  const std::optional<Tokenizer> &tokenizer) const {
  const bool adapted = !model.adapter.empty() && isPresent(model.adapter / runFiles::generation);
  GenerationConfig stated(adapted ? model.adapter : model.folder);
  stated.applyTo(usual);
  usual.endTokens = stated.endTokens(config).get<std::set<int32_t>>();
  if (model.isFromRun() && tokenizer && tokenizer->endToken())
    usual.endTokens.insert(*tokenizer->endToken());
  // Asking for a limit on the draw is asking to draw.
  if (usual.temperature == 0 && (topK || topP))
    usual.temperature = 1;
  usual.maxNewTokens = tokens.value_or(usual.maxNewTokens);
  usual.temperature = temperature.value_or(usual.temperature);
  usual.topK = topK.value_or(usual.topK);
  usual.topP = topP.value_or(usual.topP);
  usual.seed = seed.value_or(config[keys::train::seed]);
  return usual;
}

void addEndTokens(const std::filesystem::path &run, const Config &config,
                  const std::set<int32_t> &ends) {
  GenerationConfig stated(run);
  nlohmann::json ids = stated.endTokens(config);
  const size_t known = ids.size();
  for (const int32_t id : ends)
    if (std::find(ids.begin(), ids.end(), id) == ids.end())
      ids.push_back(id);
  if (ids.size() == known)
    return;
  stated.settings["eos_token_id"] = ids;
  writeFileAtomically(stated.file, printJson(stated.settings, 2) + '\n');
}

} // namespace gptc
