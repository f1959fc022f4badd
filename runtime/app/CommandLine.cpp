// Reads the executable's arguments.
#include "runtime/app/CommandLine.h"

#include "runtime/app/Answer.h"
#include "runtime/app/Eval.h"
#include "runtime/app/Generator.h"
#include "runtime/app/Rank.h"
#include "runtime/app/Sample.h"
#include "runtime/app/Train.h"
#include "runtime/train/History.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"
#include "support/config/AdapterFolder.h"
#include "support/config/Settings.h"
#include "support/system/Launcher.h"
#include "support/weights/RunFolder.h"

namespace gptc {

namespace {

/// The syntax of gptc's own command, as it differs for an executable with its model compiled in.
CommandSyntax syntaxOf(const std::string &verb) {
  CommandSyntax syntax = verb == "sample" ? SampleRequest::syntax()
                         : verb == "chat" ? ChatRequest::syntax()
                         : verb == "eval" ? EvalRequest::syntax()
                                          : TrainRequest::syntax();
  syntax.options.push_back({"--config", "JSON",
                            "Use this resolved configuration in place of the compiled-in one. "
                            "@FILE reads it from a file"});
  if (syntax.name != "train")
    return syntax;
  return {
      "", "--out RUN",
      "Trains the model that gptc compiled into this executable, or resumes its run",
      syntax.options,
      strFormat(
          R"(--set takes only keys that do not change the program, such as data.*, optimizer.*, eval.*,
checkpoint.*, log.*, model.from, train.steps and train.seed.

With 'sample' or 'eval' as its first word, the executable uses a saved copy of the same model; add
--help for their options. An executable for several devices starts its own ranks, or is one rank
under a launcher.

{})",
          exitStatusHelp)};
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
  const SavedModel saved = model.find();
  const double scale = saved.adapter.empty() ? saved.base().value_or(Base()).loraScale
                                             : AdapterFolder(saved.adapter).scale();
  if (config.has(keys::lora::rank) && scale != config.loraScale())
    throw InputError(strFormat("{} has no adapters with this executable's 'lora' keys; use gptc, "
                               "which compiles the right one",
                               model.source));
  const std::string from = setTo(keys::model::from, printValue(saved.folder.string()));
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
  const std::optional<int64_t> tokens = request.options.tokens;
  return {strFormat("sample {} after '{}'",
                    tokens ? formatCount(*tokens, "token") : "the usual tokens", request.prompt),
          config, Generator::entries(), [=](Executor &executor, std::FILE *output) {
            sample(executor, config, request, output);
            return 0;
          }};
}

RankCommand chatCommand(const Program &program, const Arguments &arguments) {
  const ChatRequest request(arguments);
  const Config config = configFor(request.model, program, arguments);
  return {"chat",
          config,
          Generator::entries(),
          [=](Executor &executor, std::FILE *output) {
            answerPrompts(executor, config, request, output);
            return 0;
          },
          {},
          true};
}

RankCommand evalCommand(const Program &program, const Arguments &arguments) {
  const EvalRequest request(arguments);
  const Config config = configFor(request.model, program, arguments);
  if (!config.is(keys::train::objective, "next_token"))
    throw InputError(strFormat("this executable computes the loss of '{}' \"{}\"; for the next "
                               "token's, use `gptc eval`",
                               keys::train::objective, config[keys::train::objective]));
  return {strFormat("eval of up to {}", formatCount(request.maxTokens, "token")),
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
  const CommandSyntax syntax = syntaxOf(verb);
  const Arguments parsed(syntax, arguments.subspan(syntax.name.empty() ? 0 : 1));
  if (parsed.asksForHelp()) {
    printTo(output, "{}", syntax.help(name));
    return 0;
  }
  const RankCommand command = (verb == "sample" ? sampleCommand
                               : verb == "chat" ? chatCommand
                               : verb == "eval" ? evalCommand
                                                : trainCommand)(program, parsed);
  if (program.mesh.devices() > 1 && !findLauncher())
    return launchRanks(program, command, arguments, parsed.value("--config"));
  return runAsRank(program, command, output);
}

} // namespace gptc
