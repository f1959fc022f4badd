// Reads the executable's arguments.
#include "runtime/app/CommandLine.h"

#include "runtime/app/Eval.h"
#include "runtime/app/Rank.h"
#include "runtime/app/Sample.h"
#include "runtime/app/Train.h"
#include "runtime/train/History.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"
#include "support/config/ConfigLayers.h"
#include "support/config/Settings.h"
#include "support/system/Launcher.h"
#include "support/weights/RunFolder.h"

namespace gptc {

namespace {

void printHelp(const std::string &name, std::FILE *output) {
  const std::string text =
      strFormat(R"(usage: {} --out RUN [--set KEY=VALUE]... [--allow-change KEY]... [--profile FILE]
       {} sample MODEL --prompt TEXT [--tokens N] [--temperature X] [--top-k K] [--seed N]
       {} eval MODEL --data FILE [--tokens N] [--json]

Trains the model that gptc compiled into this executable, or resumes its run. MODEL is a run, a
checkpoint or a Hugging Face folder of that same model.
An executable for several devices starts its own ranks, or is one rank under a launcher.

  --out RUN           the folder for the metrics, the checkpoints and the weights
  --set KEY=VALUE     overrides a key that does not change the program, such as data.*, optimizer.*,
                      eval.*, checkpoint.*, log.*, model.from, train.steps or train.seed; VALUE is
                      JSON, or else a string
  --allow-change KEY  resumes although this key differs from the checkpoint's
  --profile FILE      times the third step: prints each kernel's time, and writes a Chrome trace
  --config JSON       the text of a resolved configuration, in place of the compiled-in one; or
                      @FILE, which holds that text
  --checkpoint C      which of a run's weights: last (the default), best or a step. Training goes
                      back to that step, and keeps what came after it under other names
  --force             lets --profile and debug.gradients replace any file
  --tokenizer T       byte, or the path of tokenizer files, in place of the model's own
  --prompt TEXT       what to continue; token ids if there is no tokenizer
  --tokens N          how many to generate (default {}), or to evaluate (default all)
  --temperature X     0 is greedy (default {:g})
  --top-k K           draws only from the K likeliest tokens
  --seed N            of the draws (default train.seed)

Exit status: 0 done, 1 failed while running, 2 bad input, 75 stopped early with a checkpoint saved.
)",
                name, name, name, SampleRequest::defaultTokens, SampleRequest::defaultTemperature);
  std::fputs(text.c_str(), output);
}

Config chooseConfig(const Program &program, const Arguments &arguments) {
  Config config = Config::fromJson(program.config);
  if (const std::optional<std::string> json = arguments.value("--config")) {
    if (!json->starts_with('{') && !json->starts_with('@'))
      throw InputError(
          "--config takes a resolved configuration's JSON text, or @FILE; to train from"
          " any other, use 'gptc train'");
    const Config compiled = config;
    config = Config::fromJson(
        json->starts_with('@') ? readResolvedConfiguration(json->substr(1)) : *json, "--config");
    for (const Config::Difference &difference : config.differences(compiled))
      if (difference.compileTime)
        throw InputError(strFormat(
            "--config: '{}' is {}, but this executable was compiled with {}; compile again",
            difference.key, difference.here, difference.there));
  }
  return config.withRunTimeAssignments(arguments.values("--set"));
}

RankCommand trainCommand(const Program &program, const Arguments &arguments) {
  if (!arguments.positionals().empty()) {
    const std::string &word = arguments.positionals().front();
    throw InputError(
        strFormat("unexpected argument '{}'{}", word, didYouMean(word, {"sample", "eval"})));
  }
  const TrainRequest request = TrainRequest::from(arguments);
  checkAllowedChanges(request.allowedChanges);
  const Config config = chooseConfig(program, arguments);
  return {request.trace.empty() ? "train" : "train with --profile",
          config,
          {Entry::Micro, Entry::Last, Entry::Eval},
          [=](Executor &executor, std::FILE *output) {
            return train(executor, config, request, output);
          },
          request.run / runFiles::choices};
}

/// Returns the configuration for running a saved model. Unless --config is given, checks the
/// model's compile-time keys too: weights of the right shapes could belong to a different model.
Config configFor(const ModelRequest &model, const Program &program, const Arguments &arguments) {
  const Config config = chooseConfig(program, arguments);
  if (arguments.value("--config"))
    return config;
  const std::string from = setTo(keys::model::from, printValue(model.find().folder.string()));
  for (const Config::Difference &difference :
       config.withAssignments({&from, 1}).differencesFromSource())
    if (difference.compileTime)
      throw InputError(strFormat(
          "{} has '{}' {}, but this executable has {}; use gptc, which compiles the right one",
          model.source, difference.key, difference.there, difference.here));
  return config;
}

RankCommand sampleCommand(const Program &program, const Arguments &arguments) {
  const SampleRequest request(arguments);
  const Config config = configFor(request.model, program, arguments);
  return {strFormat("sample {} after '{}'", formatCount(request.tokens, "token"), request.prompt),
          config,
          {Entry::Logits},
          [=](Executor &executor, std::FILE *output) {
            sample(executor, config, request, output);
            return 0;
          }};
}

RankCommand evalCommand(const Program &program, const Arguments &arguments) {
  const EvalRequest request(arguments);
  const Config config = configFor(request.model, program, arguments);
  return {strFormat("eval of up to {}", formatCount(request.mostTokens, "token")),
          config,
          {Entry::Eval},
          [=](Executor &executor, std::FILE *output) {
            evaluateModel(executor, config, request, output);
            return 0;
          }};
}

} // namespace

int runCommand(const Program &program, const std::string &name,
               std::span<const std::string> arguments, std::FILE *output) {
  const std::string verb = arguments.empty() ? "" : arguments.front();
  const Arguments parsed = verb == "sample" ? SampleRequest::parse(arguments.subspan(1))
                           : verb == "eval" ? EvalRequest::parse(arguments.subspan(1))
                                            : TrainRequest::parse(arguments);
  if (parsed.flag("--help") || parsed.flag("-h")) {
    printHelp(name, output);
    return 0;
  }
  const RankCommand command = (verb == "sample" ? sampleCommand
                               : verb == "eval" ? evalCommand
                                                : trainCommand)(program, parsed);
  if (program.mesh.devices() > 1 && !findLauncher())
    return launchRanks(program, command.config, arguments, parsed.value("--config"));
  return runAsRank(program, command, output);
}

} // namespace gptc
