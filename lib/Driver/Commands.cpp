#include "gptc/Driver/Commands.h"

#include "Cache.h"
#include "Check.h"
#include "Parallelism.h"
#include "PlanReport.h"
#include "SourceFolder.h"
#include "gptc/Driver/BuildPaths.h"
#include "gptc/Driver/Toolchain.h"
#include "support/Arguments.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Format.h"
#include "support/Inputs.h"
#include "support/Launcher.h"
#include "support/RunFolder.h"
#include "support/Suggest.h"
#include "support/data/Vocabulary.h"
#include "support/text/TokenizeCommand.h"

#include <iostream>
#include <unistd.h>

namespace fs = std::filesystem;

namespace gptc {
namespace {

using Words = std::span<const std::string>;

constexpr const char *usage = R"(usage: gptc COMMAND ...

  train CONFIG --out RUN [--profile FILE]
                              compiles the model, unless the cache has it, and trains it; --profile
                              times each kernel of the third step, and writes a Chrome trace
  sample RUN --prompt TEXT [--tokens N] [--temperature X]
                              continues a text with a run's weights; temperature 0 is greedy
  plan CONFIG [--json]        reports parameters, memory and each kernel's cost, building nothing
  check CONFIG                trains a shrunken copy on the target and on the CPU, and compares
  compile CONFIG -o PATH [--emit exe|source|mlir]
                              writes the executable, a folder of source that builds without
                              LLVM, or the forward graph (with -o -, to standard output)
  tokenize TEXT... --tokenizer char|byte|PATH -o FILE
           [--field NAME] [--append-eos|--no-append-eos] [--threads N]
                              writes the tokens of plain texts and JSON Lines to a token file

Commands that take CONFIG also take --set KEY=VALUE, as often as needed. docs/configuration.md
lists the keys.

Exit status: 0 done, 1 failed while running, 2 bad input.
)";

const std::string &solePositional(const Arguments &arguments, const char *what) {
  const std::vector<std::string> &words = arguments.positionals();
  if (words.empty())
    throw InputError(concat(what, " is missing; see 'gptc --help'"));
  if (words.size() > 1)
    throw InputError(concat("unexpected argument '", words[1], "'; see 'gptc --help'"));
  return words.front();
}

std::string required(const Arguments &arguments, const char *option, const char *what) {
  std::string value = arguments.value(option).value_or("");
  if (value.empty())
    throw InputError(concat(option, " is required: ", what));
  return value;
}

Config loadConfig(const Arguments &arguments) {
  return Config::load(solePositional(arguments, "the configuration file"),
                      arguments.values("--set"));
}

/// Becomes the compiled program, so that signals and the exit status are its own.
[[noreturn]] void execute(const fs::path &executable, std::vector<std::string> words) {
  words.insert(words.begin(), executable);
  std::vector<char *> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string &word : words)
    pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execv(pointers.front(), pointers.data());
  throw RunError(concat("cannot run ", executable, ": ", lastSystemError()));
}

/// Spares a compilation whose result could not run.
void requireGpuFor(const Target &target) {
  if (target.kind == TargetKind::Cuda && findNvcc() && cudaObstacle())
    throw RunError(*cudaObstacle() + "; set 'target.kind' to cpu to train without one");
}

int train(Words words) {
  const Arguments arguments(words, {"--out", "--set", "--profile"}, {});
  Config config = loadConfig(arguments);
  const std::string run = required(arguments, "--out", "the folder to train into");
  requireLauncherSize(static_cast<int>(config.integer("target.devices")));
  // Another rank's executable checks them as well, and can tell the job instead of just leaving it.
  if (const std::optional<Launcher> launcher = findLauncher(); !launcher || launcher->rank == 0)
    checkInputs(config);
  resolveVocabulary(config);
  const Target target = resolveTarget(config);
  requireLauncherForMachines(config, target.kind != TargetKind::Cpu);
  requireGpuFor(target);
  const fs::path executable = findOrBuild(config, target);
  std::vector<std::string> forwarded{"--out", run, "--config", config.toJson()};
  if (const std::optional<std::string> trace = arguments.value("--profile"))
    forwarded.insert(forwarded.end(), {"--profile", *trace});
  execute(executable, forwarded);
}

int check(Words words) {
  forgetLoneLauncher();
  if (findLauncher())
    throw InputError("'gptc check' starts its own ranks; run it as one task");
  Config config = loadConfig(Arguments(words, {"--set"}, {}));
  resolveMesh(config);
  config = shrink(config);
  requireGpuFor(resolveTarget(config));
  if (!checkAgainstCpu(config))
    throw RunError("the target does not agree with the CPU, so do not train on it yet");
  return 0;
}

Config onOneDevice(const Config &config) {
  return config.withAssignments(
      std::vector<std::string>{"target.devices=1", "parallel.tensor=1", "train.micro_batch=1"});
}

int sample(Words words) {
  const Arguments arguments(words, {"--prompt", "--tokens", "--temperature"}, {});
  const std::string &run = solePositional(arguments, "the run's folder");
  required(arguments, "--prompt", "the text to continue");
  // Mistakes are reported now, not after a compilation.
  arguments.count("--tokens");
  arguments.number("--temperature");
  forgetLoneLauncher();
  Config config = loadRunConfig(run);
  runWeights(run);
  if (config.is("target.kind", "cuda") && cudaObstacle()) {
    std::cerr << *cudaObstacle() << ", so the CPU samples\n";
    for (const char *key : {"target.device", "memory.budget", "memory.loss_chunk"})
      config.unset(key);
    config.set("target.kind", "cpu");
    config.set("train.micro_batch", 1);
    config = onOneDevice(config);
  } else if (config.integer("target.devices") > 1 && !findLauncher()) {
    Config alone = onOneDevice(config);
    if (const Target target = resolveTarget(alone); Plan(alone, target).fits())
      config = alone;
  }
  const Target target = resolveTarget(config);
  const fs::path executable = findOrBuild(config, target);
  std::vector<std::string> forwarded{"sample"};
  forwarded.insert(forwarded.end(), words.begin(), words.end());
  execute(executable, forwarded);
}

int plan(Words words) {
  const Arguments arguments(words, {"--set"}, {"--json"});
  Config config = loadConfig(arguments);
  resolveVocabulary(config);
  const Target target = resolveTarget(config);
  const Plan plan(config, target);
  std::cout << (arguments.flag("--json") ? reportAsJson(plan) : reportAsText(plan)) << std::flush;
  plan.requireFit();
  return 0;
}

void checkOutputFile(const fs::path &output, const fs::path &configFile, const Config &config) {
  const fs::path folder = fs::absolute(output).parent_path();
  std::error_code missing;
  if (fs::is_directory(output))
    throw InputError(concat("-o ", output, " is a folder; name the file to write"));
  if (!fs::is_directory(folder))
    throw InputError(concat("-o ", output, ": there is no folder ", folder));
  if (fs::exists(output) && !fs::is_regular_file(output))
    throw InputError(concat("-o ", output, " is not a regular file; name another"));
  if (fs::equivalent(output, configFile, missing))
    throw InputError(concat("-o ", output, " is the configuration itself; name another file"));
  for (const char *key : {"data.train", "data.validation", "model.from"})
    if (config.has(key) && fs::exists(output) &&
        (fs::equivalent(output, config.text(key), missing) ||
         fs::equivalent(folder, config.text(key), missing)))
      throw InputError(concat("-o ", output, " would overwrite '", key, "'; name another file"));
}

int compile(Words words) {
  const Arguments arguments(words, {"-o", "--emit", "--set"}, {});
  Config config = loadConfig(arguments);
  const fs::path output = required(arguments, "-o", "where to write the result");
  const std::string emit = arguments.value("--emit").value_or("exe");
  if (emit != "exe" && emit != "source" && emit != "mlir")
    throw InputError(concat("--emit is '", emit, "', expected exe, source or mlir"));
  if (output == "-" && emit != "mlir")
    throw InputError("only --emit mlir can go to standard output; give -o a path");
  if (emit != "source")
    checkOutputFile(output, arguments.positionals().front(), config);
  resolveVocabulary(config);

  if (emit == "mlir") {
    const std::string graph = printForwardGraph(config);
    if (output == "-")
      std::cout << graph;
    else
      writeFileAtomically(output, graph);
    return 0;
  }
  // The result may be meant for another machine, so quietly choosing the CPU could waste a job.
  if (!config.has("target.kind") && !config.has("target.device") && cudaObstacle())
    throw InputError(*cudaObstacle() + ", so the target must be named: --set target.kind=cpu, or "
                                       "--set target.device=NAME for a GPU elsewhere");
  const Target target = resolveTarget(config);
  const Plan plan(config, target);
  plan.requireFit();
  if (emit == "source")
    writeSourceFolder(plan, output);
  else
    Toolchain(target, config.flag("debug.sanitize")).build(plan.emit(), output);
  return 0;
}

bool asksForHelp(Words words) {
  for (size_t i = 0; i < words.size(); ++i)
    if ((words[i] == "--help" || words[i] == "-h") && (i == 0 || words[i - 1] != "--prompt"))
      return true;
  return words.front() == "help";
}

} // namespace

int runDriver(Words words) {
  if (words.empty()) {
    std::cerr << usage;
    return 2;
  }
  if (asksForHelp(words)) {
    std::cout << usage;
    return 0;
  }
  const std::string &name = words.front();
  if (name == "--version") {
    std::cout << "gptc " << build::version << "\n";
    return 0;
  }
  static constexpr std::pair<const char *, int (*)(Words)> commands[] = {
      {"train", train}, {"sample", sample},   {"plan", plan},
      {"check", check}, {"compile", compile}, {"tokenize", runTokenize}};
  std::vector<std::string> names;
  for (const auto &[known, run] : commands) {
    if (name == known)
      return run(words.subspan(1));
    names.emplace_back(known);
  }
  throw InputError(concat("there is no command '", name, "'; the commands are ", join(names, ", "),
                          didYouMean(name, names)));
}

} // namespace gptc
