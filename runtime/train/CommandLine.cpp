// Reads the executable's arguments.
#include "runtime/train/CommandLine.h"

#include "runtime/train/Rank.h"
#include "runtime/train/Sample.h"
#include "runtime/train/Train.h"
#include "support/Arguments.h"
#include "support/Error.h"
#include "support/Format.h"
#include "support/Launcher.h"
#include "support/Suggest.h"

namespace gptc {

namespace {

void printHelp(const std::string &name, std::FILE *output) {
  const SampleRequest defaults;
  const std::string text =
      concat("usage: ", name, " --out RUN [--set KEY=VALUE]... [--profile FILE]\n       ", name,
             R"( sample RUN --prompt TEXT [--tokens N] [--temperature X]

Trains the model that gptc compiled into this executable, or generates text from a finished run.
An executable for several devices starts its own ranks, or is one rank under a launcher.

  --out RUN          the folder for the metrics and the weights
  --set KEY=VALUE    overrides a key that does not change the program: data.*, optimizer.*, eval.*,
                     log.*, model.from, train.steps, train.seed, train.loss_scale.*, cuda.graphs,
                     cuda.tune or parallel.timeout_seconds; VALUE is JSON, or else a string
  --profile FILE     times the third step: prints each kernel's time, and writes a Chrome trace
  --config JSON      the text of a resolved configuration, in place of the compiled-in one
  --prompt TEXT      what to continue; token ids if the run has no tokenizer
  --tokens N         how many to generate (default )",
             defaults.tokens, R"()
  --temperature X    0 is greedy (default )",
             defaults.temperature, R"()

Exit status: 0 done, 1 failed while running, 2 bad input.
)");
  std::fputs(text.c_str(), output);
}

Config chooseConfig(const Program &program, const Arguments &arguments) {
  Config config = Config::fromJson(program.config);
  if (const std::optional<std::string> json = arguments.value("--config")) {
    if (!json->starts_with('{'))
      throw InputError("--config takes a resolved configuration's JSON text; to train from a file,"
                       " use 'gptc train'");
    const Config compiled = config;
    config = Config::fromJson(*json, "--config");
    for (const Config::Difference &difference : config.differences(compiled))
      if (difference.compileTime)
        throw InputError(concat("--config: '", difference.key, "' is ", difference.here,
                                ", but this executable was compiled with ", difference.there,
                                "; compile again"));
  }
  return config.withRunTimeAssignments(arguments.values("--set"));
}

/// What the arguments ask of each rank.
struct Command {
  std::string summary; ///< What must be the same on all ranks, besides the configuration.
  Config config;
  RankWork work;
};

Command trainCommand(const Program &program, const Arguments &arguments) {
  if (!arguments.positionals().empty()) {
    const std::string &word = arguments.positionals().front();
    throw InputError(concat("unexpected argument '", word, "'", didYouMean(word, {"sample"})));
  }
  const std::string run = arguments.value("--out").value_or("");
  if (run.empty())
    throw InputError("--out RUN is required: the folder to train into; see --help");
  const std::optional<std::string> trace = arguments.value("--profile");
  if (trace && trace->empty())
    throw InputError("--profile needs the name of a file to write");
  const Config config = chooseConfig(program, arguments);
  return {trace ? "train with --profile" : "train", config,
          [=](Executor &executor, std::FILE *output) {
            train(executor, config, run, trace.value_or(""), output);
          }};
}

Command sampleCommand(const Program &program, const Arguments &arguments) {
  if (arguments.positionals().size() != 1 || !arguments.value("--prompt"))
    throw InputError("sample needs one run's folder and --prompt; see --help");
  SampleRequest request{arguments.positionals().front(), *arguments.value("--prompt")};
  request.tokens = arguments.count("--tokens").value_or(request.tokens);
  request.temperature = arguments.number("--temperature").value_or(request.temperature);
  return {concat("sample ", formatCount(request.tokens, "token"), " after '", request.prompt, "'"),
          Config::fromJson(program.config),
          [=](Executor &executor, std::FILE *output) { sample(executor, request, output); }};
}

} // namespace

int runCommand(const Program &program, const std::string &name,
               std::span<const std::string> arguments, std::FILE *output) {
  const bool sampling = !arguments.empty() && arguments.front() == "sample";
  const Arguments parsed =
      sampling
          ? Arguments(arguments.subspan(1), {"--prompt", "--tokens", "--temperature"},
                      {"--help", "-h"})
          : Arguments(arguments, {"--out", "--set", "--config", "--profile"}, {"--help", "-h"});
  if (parsed.flag("--help") || parsed.flag("-h")) {
    printHelp(name, output);
    return 0;
  }
  const Command command = sampling ? sampleCommand(program, parsed) : trainCommand(program, parsed);
  if (program.mesh.devices() > 1 && !findLauncher())
    return launchRanks(program, command.config, arguments);
  runAsRank(program, command.summary, command.config, output, command.work);
  return 0;
}

} // namespace gptc
