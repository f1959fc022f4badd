#include "support/run/Requests.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/data/Selection.h"

#include <algorithm>
#include <charconv>
#include <sstream>

namespace gptc {

Arguments TrainRequest::parse(std::span<const std::string> words) {
  return {words,
          {"--out", "--set", "--config", "--profile", "--allow-change", "--checkpoint"},
          {"--force", "--help", "-h"}};
}

TrainRequest TrainRequest::from(const Arguments &arguments) {
  TrainRequest request{.run = arguments.required("--out", "the folder to train into"),
                       .allowedChanges = arguments.values("--allow-change"),
                       .force = arguments.flag("--force")};
  if (arguments.value("--profile"))
    request.trace = arguments.required("--profile", "the name of a file to write");
  if (arguments.value("--checkpoint") == "best")
    throw InputError("--checkpoint best: the best weights have no optimizer to resume; set"
                     " 'model.from' to their folder under checkpoints/, and give --out a new one");
  if (arguments.value("--checkpoint").value_or("last") != "last")
    request.checkpoint = arguments.count("--checkpoint");
  return request;
}

ModelRequest::ModelRequest(const Arguments &arguments)
    : source(arguments.solePositional("the folder of a run or of a Hugging Face model")),
      checkpoint(arguments.value("--checkpoint").value_or("last")),
      tokenizer(arguments.value("--tokenizer")) {}

std::optional<Tokenizer> ModelRequest::tokenizerFor(const SavedModel &model) const {
  if (!tokenizer)
    return Tokenizer::findIn(model.folder);
  Tokenizer named = tokenizer == "byte" ? Tokenizer::bytes() : Tokenizer::load(*tokenizer);
  if (const std::optional<VocabularyStamp> stamp = model.vocabulary();
      stamp && !stamp->suits(named))
    throw InputError(strFormat("--tokenizer {} gives the ids other meanings than the one that made "
                               "the run's token files, which had {}; name that one",
                               *tokenizer, formatCount(stamp->size, "token")));
  return named;
}

Arguments SampleRequest::parse(std::span<const std::string> words) {
  return {words,
          {"--prompt", "--tokens", "--temperature", "--top-k", "--seed", "--checkpoint",
           "--tokenizer", "--set", "--config"},
          {"--help", "-h"}};
}

SampleRequest::SampleRequest(const Arguments &arguments)
    : model(arguments), prompt(arguments.required("--prompt", "the text to continue")),
      tokens(arguments.count("--tokens").value_or(defaultTokens)),
      temperature(arguments.number("--temperature").value_or(defaultTemperature)),
      topK(arguments.count("--top-k").value_or(0)), seed(arguments.count("--seed")) {}

std::vector<int32_t> SampleRequest::encodePrompt(const std::optional<Tokenizer> &tokenizer,
                                                 int64_t vocabulary) const {
  std::vector<int32_t> ids;
  if (tokenizer)
    ids = tokenizer->encode(prompt, "--prompt");
  std::istringstream words(tokenizer ? "" : prompt);
  for (std::string word; words >> word;) {
    int32_t id = -1;
    const char *end = word.data() + word.size();
    if (std::from_chars(word.data(), end, id).ptr != end || id < 0 || id >= vocabulary)
      throw InputError(
          strFormat("--prompt: the model has no tokenizer, so the prompt must be token ids below "
                    "{}, with spaces between; found '{}'; --tokenizer names one",
                    vocabulary, word));
    ids.push_back(id);
  }
  if (ids.empty())
    throw InputError("--prompt has no tokens; the model needs at least one to continue");
  for (const int32_t id : ids)
    if (id >= vocabulary)
      throw InputError(
          strFormat("--prompt: the tokenizer gives id {}, but the model's vocabulary has only {}",
                    id, vocabulary));
  return ids;
}

Arguments EvalRequest::parse(std::span<const std::string> words) {
  return {words,
          {"--data", "--tokens", "--checkpoint", "--tokenizer", "--set", "--config"},
          {"--json", "--help", "-h"}};
}

EvalRequest::EvalRequest(const Arguments &arguments)
    : model(arguments), mostTokens(arguments.count("--tokens").value_or(INT64_MAX)),
      json(arguments.flag("--json")) {
  for (const std::string &path : arguments.values("--data"))
    data.push_back({path, {}});
  if (data.empty())
    throw InputError("--data is required: the text or tokens to evaluate");
  if (mostTokens == 0)
    throw InputError("--tokens must be above 0");
}

Dataset EvalRequest::openData(const SavedModel &saved, const Config &config) const {
  std::optional<Tokenizer> tokenizer;
  try {
    tokenizer = model.tokenizerFor(saved);
  } catch (const InputError &) {
    // Token files need no tokenizer, so the model may have one that gptc cannot read.
    if (model.tokenizer || std::ranges::any_of(selectFiles(data), [](const DataEntry &entry) {
          return entry.files.format == DataFormat::Text;
        }))
      throw;
  }
  return openDataset(data, config, tokenizer, saved.vocabulary());
}

} // namespace gptc
