// Fits a saved model's configuration to this machine and to the request, and checks the request
// before anything is compiled.
#include "Inference.h"

#include "Execute.h"
#include "gptc/Planner/Plan.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/Settings.h"
#include "support/run/Requests.h"
#include "support/system/Launcher.h"
#include "support/weights/RunFolder.h"

#include <algorithm>
#include <bit>
#include <iostream>

namespace gptc {
namespace {

/// The longest sequence that the model supports, up to `most`.
int64_t longestSequence(const Config &config, int64_t most) {
  most = std::min(most, config[keys::model::maxPositionEmbeddings]);
  const bool slides =
      config.has(keys::model::slidingWindow) &&
      (!config.has(keys::model::useSlidingWindow) || config[keys::model::useSlidingWindow]);
  return slides ? std::min(most, config[keys::model::slidingWindow]) : most;
}

Config ofHuggingFaceModel(const SavedModel &model) {
  constexpr int64_t longestDefault = 1024;
  const std::vector<std::string> settings{
      setTo(keys::model::from, printValue(model.folder.string())), setTo(keys::train::seqLen, 1),
      setTo(keys::train::globalBatch, 1)};
  Config config = Config::fromAssignments(settings, model.folder);
  config.set(keys::train::seqLen, longestSequence(config, longestDefault));
  return config;
}

/// Keeps the run's kind of target, if this machine has it, and its precision.
Config ofRun(const SavedModel &model) {
  Config config = loadRunConfig(model.folder);
  for (const KeyName key : KeyNames{keys::target::devicesPerNode, keys::target::threads,
                                    keys::memory::budget, keys::memory::hostBudget})
    config.unset(key);
  for (const KeyName key : llvm::reverse(strategyKeys))
    if (key != keys::parallel::tensor)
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
  Config config =
      (model.isFromRun() ? ofRun(model) : ofHuggingFaceModel(model)).withAssignments(settings);
  model.tensors();
  return config;
}

/// Sets the global batch, which here only bounds the micro-batch.
void setBatch(Config &config, int64_t samples) {
  const int64_t tensor =
      config.is(keys::parallel::tensor, "auto") ? 1 : config[keys::parallel::tensor];
  const int64_t ranks = std::max<int64_t>(1, config[keys::target::devices] / tensor);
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
  std::vector<std::string> words{verb, std::filesystem::absolute(model.folder)};
  llvm::append_range(words, arguments.optionWords({"--set", "--checkpoint"}));
  return words;
}

} // namespace

int runSample(const Arguments &arguments) {
  const SampleRequest request(arguments);
  const SavedModel model = request.model.find();
  Config config = configFor(model, arguments);
  const int64_t prompt = std::ssize(
      request.encodePrompt(request.model.tokenizerFor(model), config[keys::model::vocabSize]));
  // Each generated token costs a pass over the whole window, so size the window to the final text.
  constexpr int64_t shortest = 32;
  int64_t sequence = config[keys::train::seqLen];
  // Grow the window to fit a long prompt, up to the model's position limit, unless the user set
  // `train.seq_len`.
  const bool stated = llvm::any_of(arguments.values("--set"), [](llvm::StringRef assignment) {
    return assignment.starts_with(setTo(keys::train::seqLen, ""));
  });
  if (!stated && !config.has(keys::model::graph) && prompt > sequence)
    sequence = std::max(sequence, longestSequence(config, prompt + request.tokens));
  const auto needed = std::bit_ceil<uint64_t>(prompt + std::min(request.tokens, sequence));
  if (!config.has(keys::model::graph))
    config.set(keys::train::seqLen, std::min(sequence, std::max<int64_t>(shortest, needed)));
  if (prompt > sequence)
    std::cerr << "warning: the model sees only the last " << sequence << " of the prompt's "
              << prompt << " tokens ('train.seq_len')\n";
  config.set(keys::compiler::generate, true);
  setBatch(config, 1);
  execute(config, forward("sample", model, arguments));
}

int runEval(const Arguments &arguments) {
  const EvalRequest request(arguments);
  const SavedModel model = request.model.find();
  Config config = configFor(model, arguments);
  const int64_t tokens = std::min(request.openData(model, config).tokenCount(), request.maxTokens);
  setBatch(config, tokens / config[keys::train::seqLen]);
  execute(config, forward("eval", model, arguments));
}

} // namespace gptc
