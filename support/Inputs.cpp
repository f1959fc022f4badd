// Checks a run's inputs before time is spent on it.
#include "support/Inputs.h"

#include "support/Error.h"
#include "support/Format.h"
#include "support/RunFolder.h"
#include "support/Safetensors.h"
#include "support/data/Corpus.h"
#include "support/data/Vocabulary.h"

namespace gptc {

namespace fs = std::filesystem;

std::optional<fs::path> initialWeights(const Config &config) {
  if (!config.has("model.from"))
    return std::nullopt;
  const fs::path from = config.text("model.from");
  std::error_code error;
  if (!fs::is_directory(from, error)) {
    if (from.extension() == ".json")
      return std::nullopt;
    throw InputError(concat("'model.from' is ", from, ", which is not a folder; name the folder",
                            " that holds the weights"));
  }
  if (fs::exists(from / runFiles::weights, error) || fs::exists(from / runFiles::config, error))
    return runWeights(from);
  const char *advice = "for random weights, set 'model.from' to its config.json";
  if (fs::exists(from / "model.safetensors.index.json", error))
    advice = "sharded weights are not supported yet, so save them as one file";
  else if (fs::exists(from / "pytorch_model.bin", error))
    advice = "convert pytorch_model.bin to safetensors";
  throw InputError(concat("the weights are missing: 'model.from' is ", from, ", which has no ",
                          runFiles::weights, "; ", advice));
}

void checkRunSettings(const Config &config) {
  for (const char *key : {"data.train", "train.steps"})
    if (!config.has(key))
      throw InputError(concat("'", key, "' is required for training; add it to the configuration,",
                              " or give it with --set"));
  if (initialWeights(config) && config.isImplied("optimizer.lr"))
    throw InputError("'optimizer.lr' is required when 'model.from' loads weights, since the default"
                     " suits only random ones; try 3e-5");
  if (config.has("debug.gradients") &&
      fs::path(config.text("debug.gradients")).filename() == runFiles::weights)
    throw InputError(concat("'debug.gradients' must not be named ", runFiles::weights,
                            ", which is the name of weights"));
}

void checkInputs(const Config &config) {
  checkRunSettings(config);
  Config resolved = config;
  resolveVocabulary(resolved);
  Corpus::load(resolved);
  if (const std::optional<fs::path> weights = initialWeights(config))
    const SafetensorsReader reader(*weights);
}

} // namespace gptc
