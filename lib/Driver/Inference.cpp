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

/// Up to `most`.
int64_t longestSequence(const Config &config, int64_t most) {
  most = std::min(most, config.integer("model.max_position_embeddings"));
  const bool slides =
      config.has("model.sliding_window") &&
      (!config.has("model.use_sliding_window") || config.flag("model.use_sliding_window"));
  return slides ? std::min(most, config.integer("model.sliding_window")) : most;
}

Config ofHuggingFaceModel(const SavedModel &model) {
  constexpr int64_t longestDefault = 1024;
  const std::vector<std::string> keys{"model.from=" + printValue(model.folder.string()),
                                      "train.seq_len=1", "train.global_batch=1"};
  Config config = Config::fromAssignments(keys, model.folder);
  config.set("train.seq_len", longestSequence(config, longestDefault));
  return config;
}

/// Keeps the run's kind of target, if this machine has it, and its precision.
Config ofRun(const SavedModel &model) {
  Config config = loadRunConfig(model.folder);
  for (const char *key :
       {"target.devices_per_node", "target.threads", "memory.budget", "memory.host_budget"})
    config.unset(key);
  for (const std::string_view key : llvm::reverse(strategyKeys))
    if (key != "parallel.tensor")
      config.unset(key);
  if (config.is("target.kind", "cuda")) {
    for (const char *key : {"target.device", "target.link", "hardware.sm", "hardware.memory"})
      config.unset(key);
    if (cudaObstacle()) {
      std::cerr << *cudaObstacle() << ", so the CPU is used\n";
      config.set("target.kind", "cpu");
    }
  }
  return config;
}

/// The program has no backward pass and one device, unless the user or a launcher asks for more.
Config configFor(const SavedModel &model, const Arguments &arguments) {
  if (arguments.value("--config"))
    throw InputError("unknown option '--config'; use --set KEY=VALUE");
  forgetLoneLauncher();
  const std::optional<Launcher> launcher = findLauncher();
  std::vector<std::string> keys{"compiler.backward=false",
                                concat("target.devices=", launcher ? launcher->size : 1)};
  if (!launcher)
    keys.emplace_back("parallel.tensor=null");
  llvm::append_range(keys, arguments.values("--set"));
  Config config =
      (model.isFromRun() ? ofRun(model) : ofHuggingFaceModel(model)).withAssignments(keys);
  model.tensors();
  return config;
}

/// Sets the global batch, which here only bounds the micro-batch.
void setBatch(Config &config, int64_t samples) {
  const int64_t tensor =
      config.is("parallel.tensor", "auto") ? 1 : config.integer("parallel.tensor");
  const int64_t ranks = std::max<int64_t>(1, config.integer("target.devices") / tensor);
  // Powers of two let similar requests share a program.
  constexpr int64_t largest = 64;
  const int64_t each =
      config.is("train.micro_batch", "auto")
          ? std::bit_floor<uint64_t>(std::clamp<int64_t>(samples / ranks, 1, largest))
          : config.integer("train.micro_batch");
  config.set("train.global_batch", ranks * each);
}

/// The executable is sent straight to the checkpoint that was chosen here.
std::vector<std::string> forward(const char *verb, const SavedModel &model,
                                 const Arguments &arguments,
                                 std::initializer_list<const char *> options) {
  std::vector<std::string> words{verb, std::filesystem::absolute(model.folder)};
  for (const char *option : options)
    for (const std::string &value : arguments.values(option))
      words.insert(words.end(), {option, value});
  return words;
}

} // namespace

int runSample(std::span<const std::string> words) {
  const Arguments arguments = SampleRequest::parse(words);
  const SampleRequest request(arguments);
  const SavedModel model = request.model.find();
  Config config = configFor(model, arguments);
  const int64_t prompt = std::ssize(
      request.encodePrompt(request.model.tokenizerFor(model), config.integer("model.vocab_size")));
  // Each token costs a pass over the whole window, so that is no longer than the text will be.
  constexpr int64_t shortest = 32;
  int64_t sequence = config.integer("train.seq_len");
  // A long prompt is seen whole as far as the model has positions, unless the user has said less.
  const bool stated = llvm::any_of(arguments.values("--set"), [](llvm::StringRef assignment) {
    return assignment.starts_with("train.seq_len=");
  });
  if (!stated && !config.has("model.graph") && prompt > sequence)
    sequence = std::max(sequence, longestSequence(config, prompt + request.tokens));
  const auto needed = std::bit_ceil<uint64_t>(prompt + std::min(request.tokens, sequence));
  if (!config.has("model.graph"))
    config.set("train.seq_len", std::min(sequence, std::max<int64_t>(shortest, needed)));
  if (prompt > sequence)
    std::cerr << "warning: the model sees only the last " << sequence << " of the prompt's "
              << prompt << " tokens ('train.seq_len')\n";
  setBatch(config, 1);
  execute(config,
          forward("sample", model, arguments,
                  {"--prompt", "--tokens", "--temperature", "--top-k", "--seed", "--tokenizer"}));
}

int runEval(std::span<const std::string> words) {
  const Arguments arguments = EvalRequest::parse(words);
  const EvalRequest request(arguments);
  const SavedModel model = request.model.find();
  Config config = configFor(model, arguments);
  const int64_t tokens = std::min(request.openData(model, config).tokenCount(), request.mostTokens);
  setBatch(config, tokens / config.integer("train.seq_len"));
  std::vector<std::string> forwarded =
      forward("eval", model, arguments, {"--data", "--tokens", "--tokenizer"});
  if (request.json)
    forwarded.emplace_back("--json");
  execute(config, forwarded);
}

} // namespace gptc
