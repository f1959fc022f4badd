// Fits a saved model's configuration to this machine and to the request, and checks the request
// before anything is compiled.
#include "Inference.h"

#include "Execute.h"
#include "gptc/Planner/Plan.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/ModelFolder.h"
#include "support/config/Settings.h"
#include "support/data/Vocabulary.h"
#include "support/run/Requests.h"
#include "support/system/Launcher.h"
#include "support/system/Python.h"
#include "support/weights/RunFolder.h"

#include <algorithm>
#include <bit>
#include <iostream>

namespace gptc {
namespace {

/// The longest sequence that the model supports, up to `most`.
int64_t longestSequence(const Config &config, int64_t most) {
  most = std::min(most, config[keys::model::maxPositionEmbeddings]);
  if (config.has(keys::model::slidingWindow) && !config.acceptsLength(most))
    return std::min(most, config[keys::model::slidingWindow]);
  return most;
}

/// Keeps the run's kind of target, if this machine has it, and its precision.
Config ofRun(const SavedModel &model) {
  Config config = loadRunConfig(model.folder).withoutObjective();
  for (const KeyName key : KeyNames{keys::target::devicesPerNode, keys::target::threads,
                                    keys::memory::budget, keys::memory::hostBudget})
    config.unset(key);
  for (const KeyName key : llvm::reverse(strategyKeys))
    if (key != keys::parallel::tensor)
      config.unset(key);
  // What the run took its own data for says nothing about other data. The run keeps its template.
  if (config.is(keys::data::format, "chat") && !config.has(keys::model::graph))
    config.unset(keys::data::maskDocuments);
  if (config.is(keys::data::field, TextOptions().field))
    config.unset(keys::data::field);
  for (const KeyName key : KeyNames{keys::data::format, keys::data::chatTemplate})
    config.unset(key);
  if (!config.is(keys::target::bf16, "none")) // Otherwise the run computed in fp32.
    config.unset(keys::target::bf16);
  // Only a GPU's training step uses FP8.
  if (config.is(keys::train::precision, "fp8") && !config.is(keys::target::kind, "cpu"))
    config.setText(keys::train::precision, "bf16");
  if (config.is(keys::target::kind, "cuda")) {
    for (const KeyName key : KeyNames{keys::target::device, keys::target::link, keys::hardware::sm,
                                      keys::hardware::memory})
      config.unset(key);
    if (cudaObstacle()) {
      std::cerr << *cudaObstacle() << ", so the CPU is used\n";
      config.setText(keys::target::kind, "cpu");
    }
  }
  return config;
}

/// The program has no backward pass and one device, unless the user or a launcher asks for more.
Config configFor(const SavedModel &model, const Arguments &arguments) {
  forgetLoneLauncher();
  const std::optional<Launcher> launcher = findLauncher();
  std::vector<std::string> settings{setTo(keys::compiler::backward, false),
                                    setTo(keys::target::devices, launcher ? launcher->size : 1)};
  if (!launcher)
    settings.push_back(setTo(keys::parallel::tensor, "null"));
  llvm::append_range(settings, arguments.values("--set"));
  const Config saved =
      model.isFromRun() && model.adapter.empty() ? ofRun(model) : configOfHuggingFaceModel(model);
  Config config = saved.withAssignments(settings);
  if (std::ranges::count(config.differences(saved), keys::lora::from, &Config::Difference::key))
    throw InputError("--set: 'lora.from' is for training; name the adapter in place of the model");
  model.tensors();
  return config;
}

/// Sets the global batch, which here only bounds the micro-batch.
void setBatch(Config &config, int64_t samples) {
  int64_t ranks = config[keys::target::devices];
  for (const TypedKey<int64_t> key :
       {keys::parallel::tensor, keys::parallel::context, keys::parallel::pipeline})
    ranks = std::max<int64_t>(1, ranks / (config.is(key, "auto") ? 1 : config[key]));
  // Powers of two let similar requests share a program.
  constexpr int64_t largest = 64;
  const int64_t each =
      config.is(keys::train::microBatch, "auto")
          ? std::bit_floor<uint64_t>(std::clamp<int64_t>(samples / ranks, 1, largest))
          : config[keys::train::microBatch];
  config.set(keys::train::globalBatch, ranks * each);
}

/// Builds the executable's arguments, which name the exact checkpoint that was chosen here.
std::vector<std::string> forward(const char *verb, const SavedModel &model,
                                 const Arguments &arguments) {
  const bool adapted = !model.adapter.empty();
  std::vector<std::string> words{verb, adapted ? model.adapter : absolute(model.folder)};
  if (const std::filesystem::path &base = adapted ? model.folder : model.namedBase; !base.empty())
    words.insert(words.end(), {"--base", base});
  llvm::append_range(words, arguments.optionWords({"--set", "--checkpoint", "--base"}));
  return words;
}

/// Whether `train.seq_len` is ours to choose: the user has not set it, and the model is no graph,
/// whose limit on positions is unknown.
bool choosesLength(const Config &config, const Arguments &arguments) {
  return !config.has(keys::model::graph) &&
         llvm::none_of(arguments.values("--set"), [](llvm::StringRef assignment) {
           return assignment.starts_with(setTo(keys::train::seqLen, ""));
         });
}

/// Whether the model knows more positions than gptc has trained it on.
bool isPretrained(const SavedModel &model) {
  return model.isHuggingFace ||
         isPresent(model.folder / runFiles::source / ModelFolder::configName);
}

/// Makes the program one that generates a single text.
void setGenerating(Config &config) {
  if (!config.has(keys::model::graph))
    config.unset(keys::data::maskDocuments);
  config.set(keys::compiler::generate, true);
  setBatch(config, 1);
}

} // namespace

Config configOfHuggingFaceModel(const SavedModel &model) {
  constexpr int64_t longestDefault = 1024;
  std::vector<std::string> settings{setTo(keys::model::from, printValue(model.folder.string())),
                                    setTo(keys::train::seqLen, 1),
                                    setTo(keys::train::globalBatch, 1)};
  if (!model.adapter.empty())
    settings.push_back(setTo(keys::lora::from, printValue(model.adapter.string())));
  Config config = Config::fromAssignments(settings, model.folder);
  config.set(keys::train::seqLen, longestSequence(config, longestDefault));
  return config;
}

int runSample(const Arguments &arguments) {
  const SampleRequest request(arguments);
  const SavedModel model = request.model.find();
  Config config = configFor(model, arguments);
  const std::optional<Tokenizer> tokenizer = request.model.tokenizerFor(model);
  const int64_t prompt =
      std::ssize(request.encodePrompt(tokenizer, config[keys::model::vocabSize]));
  const int64_t tokens =
      std::min<int64_t>(request.decodingFor(model, config, tokenizer).maxNewTokens, INT32_MAX);
  // The cache holds the whole window, so size the window to the final text. Powers of two let
  // similar requests share a program.
  constexpr int64_t shortest = 32;
  const auto needed = static_cast<int64_t>(std::bit_ceil<uint64_t>(prompt + tokens));
  int64_t sequence = config[keys::train::seqLen];
  if (choosesLength(config, arguments) && (isPretrained(model) || prompt > sequence))
    sequence = std::max(sequence, longestSequence(config, needed));
  if (!config.has(keys::model::graph))
    config.set(keys::train::seqLen, std::min(sequence, std::max(shortest, needed)));
  if (prompt > sequence)
    std::cerr << "warning: the model sees only the last " << sequence << " of the prompt's "
              << prompt << " tokens ('train.seq_len')\n";
  setGenerating(config);
  execute(config, forward("sample", model, arguments));
}

int runChat(const Arguments &arguments) {
  const ChatRequest request(arguments);
  const SavedModel model = request.model.find();
  Config config = configFor(model, arguments);
  if (findLauncher())
    throw InputError("'gptc chat' starts its own ranks; run it as one task");
  const ChatTokenizer tokenizer = request.model.chatTokenizerFor(model, config);
  if (tokenizer.chatTemplate().empty())
    throw InputError(strFormat(
        "{} has no chat template; name a Jinja file with --set {}=FILE, or use 'gptc sample'",
        request.model.source, keys::data::chatTemplate));
  request.decodingFor(model, config, std::nullopt);
  constexpr int64_t usualContext = 4096;
  if (choosesLength(config, arguments) && isPretrained(model))
    config.set(keys::train::seqLen,
               std::max(config[keys::train::seqLen], longestSequence(config, usualContext)));
  setGenerating(config);

  std::vector<std::string> command{prepareExecutable(config)};
  llvm::append_range(command, forward("chat", model, arguments));
  const MemoryFile settled(config.toJson(), MemoryFile::Inherited);
  command.insert(command.end(), {"--config", "@" + settled.path()});
  nlohmann::json call = tokenizer.request();
  call.update({{"context", config[keys::train::seqLen]}, {"command", command}});
  if (request.system)
    call["system"] = *request.system;
  becomePython("chat", call, "'gptc chat'");
}

int runEval(const Arguments &arguments) {
  const EvalRequest request(arguments);
  const SavedModel model = request.model.find();
  Config config = configFor(model, arguments);
  const std::vector<DataEntry> entries = request.prepareData(model, config);
  if (entries.front().files.format == DataFormat::Conversations)
    adoptConversations(config);
  const int64_t tokens =
      std::min(request.openData(entries, model, config).tokenCount(), request.maxTokens);
  setBatch(config, tokens / config[keys::train::seqLen]);
  execute(config, forward("eval", model, arguments));
}

} // namespace gptc
