#include "support/run/Requests.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/AdapterFolder.h"
#include "support/data/Selection.h"
#include "support/system/Hub.h"
#include "support/text/TokenizerFiles.h"
#include "support/weights/RunFolder.h"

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
    : source(localPathOf(arguments.solePositional("the folder of a run or of a Hugging Face model"),
                         HubFiles::WithWeights)),
      checkpoint(arguments.value("--checkpoint").value_or("last")),
      tokenizer(arguments.value("--tokenizer")), base(arguments.value("--base")) {
  const bool isAdapter = AdapterFolder::isOne(source);
  if (tokenizer)
    tokenizer = localPathOf(*tokenizer, HubFiles::WithoutWeights);
  else if (isAdapter && findTokenizerFile(source))
    tokenizer = source;
  if (base || isAdapter)
    base =
        std::filesystem::absolute(localPathOf(base ? arguments.required("--base", "the base model")
                                                   : AdapterFolder(source).base("--base"),
                                              HubFiles::WithWeights));
}

SavedModel ModelRequest::find() const {
  if (base && AdapterFolder::isOne(source)) {
    SavedModel model = SavedModel::find(*base, checkpoint);
    model.adapter = std::filesystem::absolute(source);
    return model;
  }
  SavedModel model = SavedModel::find(source, checkpoint);
  // An export takes from the source model the tensors that a run does not train.
  const auto needsSource = [&] {
    return model.isFromRun() &&
           familyKeys(loadRunConfig(model.folder)[keys::model::modelType]).files.hasOthers();
  };
  if (base && model.base().value_or(Base()).path.empty() && !needsSource())
    throw InputError(strFormat("{} needs no base model; leave out --base", source));
  model.namedBase = base.value_or("");
  return model;
}

CommandSyntax ModelRequest::withOptions(CommandSyntax syntax) {
  syntax.options.push_back(
      {"--checkpoint", "WHICH",
       "Which of a run's weights to use: last (the default), best, or a step"});
  syntax.options.push_back(
      {"--tokenizer", "T",
       "Use this tokenizer in place of the model's own: byte, or the path of tokenizer files"});
  syntax.options.push_back(
      {"--base", "MODEL",
       "Where the base model of a LoRA run or of an adapter is, if it has moved"});
  syntax.details =
      "MODEL is a run, a checkpoint, a Hugging Face folder, a PEFT adapter or a hub name.";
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

std::optional<Tokenizer> ModelRequest::supportedTokenizerFor(const SavedModel &model) const {
  try {
    return tokenizerFor(model);
  } catch (const UnsupportedTokenizer &) {
    return std::nullopt;
  }
}

ChatTokenizer ModelRequest::chatTokenizerFor(const SavedModel &model, const Config &config) const {
  ChatTokenizer chosen(tokenizer.value_or(model.folder));
  if (config.has(keys::data::chatTemplate))
    chosen.useTemplate(config[keys::data::chatTemplate]);
  return chosen;
}

std::vector<int32_t> parseIds(const std::string &text, int64_t vocabulary, const char *what) {
  std::vector<int32_t> ids;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    int32_t id = -1;
    const char *end = word.data() + word.size();
    if (std::from_chars(word.data(), end, id).ptr != end || id < 0 || id >= vocabulary)
      throw InputError(strFormat("{} must be token ids below {}, with spaces between; found '{}'",
                                 what, vocabulary, word));
    ids.push_back(id);
  }
  return ids;
}

constexpr int64_t sampledTokens = 256;
constexpr double samplingTemperature = 0.8;

CommandSyntax SampleRequest::syntax() {
  return DecodingOptions::addTo(
      ModelRequest::withOptions(
          {"sample",
           "MODEL --prompt TEXT",
           "Continues a text",
           {{"--prompt", "TEXT",
             "The text to continue. Without a tokenizer, give token ids with spaces between"},
            {"--ignore-eos", "", "Go on after the model's end tokens"}}}),
      std::to_string(sampledTokens), samplingTemperature);
}

SampleRequest::SampleRequest(const Arguments &arguments)
    : model(arguments), prompt(arguments.required("--prompt", "the text to continue")),
      options(arguments), ignoresEnd(arguments.flag("--ignore-eos")) {}

Decoding SampleRequest::decodingFor(const SavedModel &saved, const Config &config,
                                    const std::optional<Tokenizer> &tokenizer) const {
  Decoding decoding =
      options.resolve({sampledTokens, samplingTemperature}, saved, config, tokenizer);
  if (ignoresEnd)
    decoding.endTokens.clear();
  return decoding;
}

std::vector<int32_t> SampleRequest::encodePrompt(const std::optional<Tokenizer> &tokenizer,
                                                 int64_t vocabulary) const {
  const std::vector<int32_t> ids = tokenizer ? tokenizer->encode(prompt, "--prompt")
                                             : parseIds(prompt, vocabulary,
                                                        "--prompt: the model has no tokenizer, and "
                                                        "no --tokenizer names one, so the prompt");
  if (ids.empty())
    throw InputError("--prompt has no tokens; the model needs at least one to continue");
  for (const int32_t id : ids)
    if (id >= vocabulary)
      throw InputError(
          strFormat("--prompt: the tokenizer gives id {}, but the model's vocabulary has only {}",
                    id, vocabulary));
  return ids;
}

CommandSyntax ChatRequest::syntax() {
  return DecodingOptions::addTo(
      ModelRequest::withOptions({"chat",
                                 "MODEL",
                                 "Talks with a model, through its chat template",
                                 {{"--system", "TEXT", "The system message"}}}),
      "until the context is full", 0);
}

ChatRequest::ChatRequest(const Arguments &arguments)
    : model(arguments), system(arguments.value("--system")), options(arguments) {}

Decoding ChatRequest::decodingFor(const SavedModel &saved, const Config &config,
                                  const std::optional<Tokenizer> &tokenizer) const {
  Decoding decoding = options.resolve({INT32_MAX, 0}, saved, config, tokenizer);
  if (decoding.endTokens.empty() && tokenizer && tokenizer->endToken())
    decoding.endTokens.insert(*tokenizer->endToken());
  return decoding;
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

std::vector<DataEntry> EvalRequest::prepareData(const SavedModel &saved,
                                                const Config &config) const {
  Preparation preparation = Preparation::from(config);
  preparation.tokenizer = model.chatTokenizerFor(saved, config);
  preparation.prefersText =
      saved.isFromRun() && loadRunConfig(saved.folder).is(keys::data::format, "text");
  return preparation.prepare(selectFiles(data));
}

Dataset EvalRequest::openData(std::span<const DataEntry> entries, const SavedModel &saved,
                              const Config &config) const {
  // Token files need no tokenizer, so the model may have one that gptc cannot read.
  const bool needed =
      (model.tokenizer && entries.front().files.format != DataFormat::Conversations) ||
      std::ranges::any_of(
          entries, [](const DataEntry &entry) { return entry.files.format == DataFormat::Text; });
  const std::optional<Tokenizer> tokenizer =
      needed ? model.tokenizerFor(saved) : model.supportedTokenizerFor(saved);
  Dataset dataset = openDataset(entries, config, tokenizer, saved.vocabulary());
  if (const std::string &used = dataset.notes.chatTemplate; !used.empty())
    if (const std::string own = model.chatTokenizerFor(saved, config).chatTemplate();
        !own.empty() && own != used)
      throw InputError(
          strFormat("--data was prepared with another chat template than that of {}; "
                    "give the conversations themselves, or name their template with --set {}=FILE",
                    model.source, keys::data::chatTemplate));
  return dataset;
}

} // namespace gptc
