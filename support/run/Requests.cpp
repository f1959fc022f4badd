#include "support/run/Requests.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/data/Selection.h"

#include <algorithm>
#include <charconv>
#include <sstream>

namespace gptc {

CommandSyntax TrainRequest::syntax() {
  return {
      "train",
      "CONFIG --out RUN",
      "Compiles the model, unless the cache has it, and trains it",
      {{"--out", "RUN",
        "The folder for the metrics, the checkpoints and the weights. If it holds a checkpoint, "
        "the run resumes"},
       {"--allow-change", "KEY",
        "Resume although KEY, or a key under it, differs from the checkpoint's",
        CommandOption::Repeated},
       {"--checkpoint", "STEP",
        "Resume from this earlier checkpoint, and keep what came after it under other names"},
       {"--profile", "FILE", "Time each kernel of the third step, and write a Chrome trace"},
       {"--force", "", "Let --profile and debug.gradients replace a file that gptc did not write"},
       setOption()}};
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

CommandSyntax ModelRequest::withOptions(CommandSyntax syntax) {
  syntax.options.push_back(
      {"--checkpoint", "WHICH",
       "Which of a run's weights to use: last (the default), best, or a step"});
  syntax.options.push_back(
      {"--tokenizer", "T",
       "Use this tokenizer in place of the model's own: byte, or the path of tokenizer files"});
  syntax.details = "MODEL is a run, a checkpoint or a Hugging Face folder.";
  return syntax;
}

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

CommandSyntax SampleRequest::syntax() {
  return ModelRequest::withOptions(
      {"sample",
       "MODEL --prompt TEXT",
       "Continues a text",
       {{"--prompt", "TEXT",
         "The text to continue. Without a tokenizer, give token ids with spaces between"},
        {"--tokens", "N", strFormat("How many tokens to generate (default {})", defaultTokens)},
        {"--temperature", "X",
         strFormat("Divides the logits; 0 always takes the likeliest token (default {:g})",
                   defaultTemperature)},
        {"--top-k", "K", "Draw only from the K likeliest tokens"},
        {"--seed", "N", "The same seed gives the same text (default train.seed)"},
        setOption()}});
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

CommandSyntax EvalRequest::syntax() {
  return ModelRequest::withOptions(
      {"eval",
       "MODEL --data FILE",
       "Prints the loss and the perplexity",
       {{"--data", "FILE", "A file or a glob, in any format that training takes",
         CommandOption::Repeated},
        {"--tokens", "N", "Evaluate only this many tokens, with a share from each file"},
        {"--json", "", "Print the result as one JSON object"},
        setOption()}});
}

EvalRequest::EvalRequest(const Arguments &arguments)
    : model(arguments), maxTokens(arguments.count("--tokens").value_or(INT64_MAX)),
      json(arguments.flag("--json")) {
  for (const std::string &path : arguments.values("--data"))
    data.push_back({path, {}});
  if (data.empty())
    throw InputError("--data is required: the text or tokens to evaluate");
  if (maxTokens == 0)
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
