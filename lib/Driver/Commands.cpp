#include "gptc/Driver/Commands.h"

#include "Check.h"
#include "DataCommand.h"
#include "Doctor.h"
#include "Execute.h"
#include "Export.h"
#include "FirstRunCheck.h"
#include "Inference.h"
#include "PrintGraph.h"
#include "Schema.h"
#include "Shrink.h"
#include "TokenizeCommand.h"
#include "gptc/Frontend/Frontend.h"
#include "gptc/Import/Import.h"
#include "gptc/Planner/LongestSequence.h"
#include "gptc/Planner/Parallelism.h"
#include "gptc/Planner/PlanJson.h"
#include "gptc/Planner/Search.h"
#include "gptc/Report/PlanReport.h"
#include "gptc/Toolchain/BuildPaths.h"
#include "gptc/Toolchain/Installation.h"
#include "gptc/Toolchain/SourceFolder.h"
#include "gptc/Toolchain/Toolchain.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"
#include "support/config/Arguments.h"
#include "support/data/Vocabulary.h"
#include "support/run/Inputs.h"
#include "support/run/Requests.h"
#include "support/system/Files.h"
#include "support/system/Launcher.h"
#include "support/system/Python.h"
#include "support/weights/CheckpointStore.h"
#include "support/weights/RunFolder.h"

#include <iostream>

namespace fs = std::filesystem;

namespace gptc {
namespace {

/// Checks `model.graph`, if there is one, and fills in the keys that follow from it.
void resolveGraph(Config &config, const fs::path &run = {},
                  const std::optional<Tokenizer> &saved = {}) {
  if (!config.has(keys::model::graph))
    return;
  if (leavesOpen(config[keys::model::graphSource], vocabSizeName))
    resolveVocabulary(config, run, saved);
  const GraphSizes sizes = measureGraph(config);
  config.set(keys::model::vocabSize, sizes.vocabulary);
  config.set(keys::model::hiddenSize, sizes.width);
}

/// Like `resolveDataFormat`, where the data need not exist yet. Training reports what is wrong
/// with it.
void resolveDataFormatIfReadable(Config &config, const fs::path &run = {}) {
  try {
    resolveDataFormat(config, run);
  } catch (const InputError &) { // NOLINT(bugprone-empty-catch)
  }
}

/// Opens the output file that `option` names. It may not be an input, even with --force.
Output openOutput(const Arguments &arguments, const char *option, const char *kind,
                  const Config &config) {
  const fs::path file = arguments.required(option, "the file to write");
  const Output forced(option, file, kind, true);
  forced.requireFolder().protect(arguments.positionals().front(), "the configuration itself");
  protectInputs(forced, config);
  return {option, file, kind, arguments.flag("--force")};
}

/// What the newest checkpoint of a run says about its program, if there is one.
struct Resumed {
  std::optional<Config> config;
  std::optional<Tokenizer> tokenizer;
};

Resumed findResumed(const fs::path &run) {
  const CheckpointStore store(run);
  Resumed found;
  try {
    store.newestIntact(store.steps(CheckpointStore::Kind::Step), false,
                       [&](const Checkpoint &each) {
                         each.verify(Checkpoint::Part::Description);
                         found = {loadRunConfig(each.folder), Tokenizer::findIn(each.folder)};
                       });
  } catch (const InputError &) {
    return {}; // Without the run's lock, damage cannot be told from another job's writes.
  }
  return found;
}

Config loadConfig(const Arguments &arguments, const Resumed &resumed = {},
                  const fs::path &run = {}) {
  Config config =
      Config::load(arguments.solePositional("the configuration file"), arguments.values("--set"),
                   resumed.config ? &*resumed.config : nullptr);
  resolveGraph(config, run, resumed.tokenizer);
  return config;
}

int train(const Arguments &arguments) {
  const std::optional<std::string> out = arguments.value("--out");
  const Resumed resumed = out ? findResumed(*out) : Resumed();
  Config config = loadConfig(arguments, resumed, out.value_or(""));
  const TrainRequest request = TrainRequest::from(arguments);
  const fs::path &run = request.run;
  for (const fs::path &file :
       {request.trace,
        fs::path(config.has(keys::debug::gradients) ? config[keys::debug::gradients] : "")})
    if (std::error_code error; fs::equivalent(file, arguments.positionals().front(), error))
      throw InputError(
          strFormat("{} is the configuration itself; name another file to write", file));
  requireLauncherSize(static_cast<int>(config[keys::target::devices]));
  // The executable checks the inputs too. Under a multi-rank launcher, leave the check to it: it
  // can report a failure to the whole job instead of just exiting, and no rank waits at the
  // rendezvous while a tokenizer loads. It also knows which inputs a resumed run still needs.
  const std::optional<Launcher> launcher = findLauncher();
  resolveDataFormatIfReadable(config, run);
  if (!resumed.config && (!launcher || launcher->size == 1))
    checkInputs(config, run);
  else if (!launcher || launcher->rank == 0)
    checkRunSettings(config);
  resolveVocabulary(config, run, resumed.tokenizer);
  if (resumed.config && config.is(keys::train::microBatch, "auto") && dependsOnMicroBatch(config))
    config.set(keys::train::microBatch, (*resumed.config)[keys::train::microBatch]);
  const fs::path executable = prepareExecutable(config);
  requireCheckedGpu(config);
  become(executable, config, arguments.optionWords({"--set"}));
}

CommandSyntax checkSyntax() {
  return {"check",
          "CONFIG",
          "Trains a shrunken copy on the target and on the CPU, and compares them",
          {setOption()}};
}

int check(const Arguments &arguments) {
  forgetLoneLauncher();
  if (findLauncher())
    throw InputError("'gptc check' starts its own ranks; run it as one task");
  Config config = loadConfig(arguments);
  resolveDataFormatIfReadable(config);
  // Run the search on the full model, since the small copy would need none of its choices.
  if (config.has(keys::model::vocabSize)) {
    const Target target = resolveTarget(config);
    const std::unique_ptr<mlir::MLIRContext> context = makeContext();
    searchFastest(Lowering(*context, config, target)).chosen.strategy.settle(config);
  }
  config = shrink(config);
  const Target target = resolveTarget(config);
  requireGpuFor(target);
  const bool onGpu = target.kind == TargetKind::Cuda;
  if (!checkAgainstCpu(config, std::cout))
    throw RunError("the target does not agree with the CPU, so do not train on it yet");
  if (onGpu)
    rememberCheckedGpu(config);
  return 0;
}

CommandSyntax planSyntax() {
  return {"plan",
          "CONFIG|MODEL",
          "Finds the fastest run that fits, and its memory, without a GPU or data",
          {{"--kernels", "", "Also list each kernel's FLOPs, bytes and shortest possible time"},
           {"--longest", "", "With --json, also find the longest sequence that fits"},
           {"--json", "", "Print the plan as one JSON object"},
           {"--html", "FILE", "Also write a page that shows the memory over the step"},
           forceOption(),
           setOption()}};
}

/// Whether the model has a table of positions that a longer `train.seq_len` would not enlarge.
bool hasFixedPositions(const Arguments &arguments, const Config &config) {
  if (config.has(keys::model::graph) || config.has(keys::model::ropeTheta))
    return false;
  if (config.has(keys::model::from))
    return true;
  std::vector<std::string> longer = arguments.values("--set");
  longer.push_back(setTo(keys::train::seqLen, config[keys::model::maxPositionEmbeddings] + 1));
  try {
    Config::loadToPlan(arguments.positionals().front(), longer);
    return false;
  } catch (const InputError &) {
    return true;
  }
}

/// `source` is a configuration, or else a model, which is then planned with a usual batch.
Config loadToPlan(const std::string &source, const std::vector<std::string> &assignments) {
  if (!Config::namesModel(source))
    return Config::loadToPlan(source, assignments);
  const Config config = Config::ofModelToPlan(source, assignments);
  std::cerr << strFormat("planning steps of {} of {}; --set changes '{}' and '{}'\n",
                         formatCount(config[keys::train::globalBatch], "sequence"),
                         formatCount(config[keys::train::seqLen], "token"),
                         keys::train::globalBatch, keys::train::seqLen);
  return config;
}

int plan(const Arguments &arguments) {
  Config config = loadToPlan(arguments.solePositional("the configuration file, or a model"),
                             arguments.values("--set"));
  if (config.has(keys::model::from) && !isPresent(config[keys::model::from])) {
    std::cerr << "warning: 'model.from' is " << config[keys::model::from]
              << ", which does not exist; the configuration's own keys give every size, but "
                 "training will need it\n";
    config.unset(keys::model::from);
  }
  resolveGraph(config);
  std::optional<Output> page;
  if (arguments.value("--html"))
    page = openOutput(arguments, "--html", "plan", config);
  resolveDataFormatIfReadable(config);
  resolveVocabulary(config);
  const Target target = resolveTarget(config);
  Plan plan(config, target);
  // The longest sequence takes longer to find than the plan. So a reader gets the rest first, and a
  // script must ask for it.
  const bool json = arguments.flag("--json");
  if (!json)
    std::cout << reportAsText(plan, arguments.flag("--kernels")) << std::flush;
  if (!json || arguments.flag("--longest"))
    plan.longest =
        findLongestSequence(config, target, plan.fits(), hasFixedPositions(arguments, config));
  if (json)
    std::cout << reportAsJson(plan, PlanDetail::Command) << std::flush;
  else if (plan.longest)
    std::cout << "\n" << reportAsText(*plan.longest) << std::flush;
  if (page)
    writePage(plan, fs::path(arguments.positionals().front()).stem(), *page);
  plan.requireFit();
  return 0;
}

int data(const Arguments &arguments) {
  Config config = Config::loadToPlan(arguments.solePositional("the configuration file"),
                                     arguments.values("--set"));
  resolveGraph(config);
  resolveDataFormat(config);
  resolveVocabulary(config);
  showData(config, arguments);
  return 0;
}

CommandSyntax compileSyntax() {
  return {
      "compile",
      "CONFIG -o PATH",
      "Writes an executable that trains on its own, or its source",
      {{"-o", "PATH", "Where to write. For a graph, - is standard output"},
       {"--emit", "FORM",
        "What to write: exe (the default); source, a folder that builds without LLVM; or a graph "
        "to edit: mlir for 'model.graph', objective for 'objective.graph', or optimizer for "
        "'optimizer.graph'. With step, it is all that the passes are given"},
       forceOption(),
       setOption()}};
}

int compile(const Arguments &arguments) {
  Config config = loadConfig(arguments);
  const fs::path output = arguments.required("-o", "where to write the result");
  const std::string emit = arguments.value("--emit").value_or("exe");
  const bool isGraph = llvm::is_contained(graphForms, emit);
  if (emit != "exe" && emit != "source" && !isGraph)
    throw InputError(strFormat("--emit is '{}', expected exe, source, {}", emit,
                               join(Strings(std::begin(graphForms), std::end(graphForms)), ", ")));
  if (output == "-" && !isGraph)
    throw InputError("only a graph, as of --emit mlir, can go to standard output; give -o a path");
  std::optional<Output> file;
  if (emit != "source" && output != "-")
    file = openOutput(arguments, "-o", emit == "exe" ? "executable" : "graph", config);
  resolveDataFormatIfReadable(config);
  resolveVocabulary(config);

  if (isGraph) {
    const std::string graph = printGraph(config, emit);
    if (file)
      file->write(graph);
    else
      std::cout << sealed(graph);
    return 0;
  }
  // The result may be meant for another machine, so quietly choosing the CPU could waste a job.
  if (!config.has(keys::target::kind) && !config.has(keys::target::device) && cudaObstacle())
    throw InputError(*cudaObstacle() + ", so the target must be named: --set target.kind=cpu, or "
                                       "--set target.device=NAME for a GPU elsewhere");
  const Target target = resolveTarget(config);
  const Plan plan(config, target);
  plan.requireFit();
  BuildTarget forBuild = target.forBuild();
  if (emit == "source") {
    // Unless a GPU was named, target the GPU of whichever machine builds the folder.
    if (!config.has(keys::target::device))
      forBuild.sm = 0;
    writeSourceFolder(plan.emit(), forBuild, output, arguments.flag("--force"));
  } else {
    Toolchain(forBuild, config[keys::debug::sanitize]).build(plan.emit(), *file);
  }
  return 0;
}

struct Command {
  CommandSyntax (*syntax)();
  int (*run)(const Arguments &);
};

constexpr Command commands[] = {{TrainRequest::syntax, train},
                                {planSyntax, plan},
                                {dataSyntax, data},
                                {checkSyntax, check},
                                {compileSyntax, compile},
                                {SampleRequest::syntax, runSample},
                                {ChatRequest::syntax, runChat},
                                {EvalRequest::syntax, runEval},
                                {exportSyntax, runExport},
                                {tokenizeSyntax, runTokenize},
                                {importSyntax, runImport},
                                {doctorSyntax, runDoctor},
                                {schemaSyntax, runSchema}};

std::string listCommands() {
  std::string text = "Usage: gptc COMMAND ...\n\n";
  for (const Command &command : commands) {
    const CommandSyntax syntax = command.syntax();
    text += strFormat("  {:<10}{}\n", syntax.name, syntax.summary);
  }
  return strFormat("{}\n'gptc COMMAND --help' gives a command's options, and 'gptc --version' the "
                   "version.\n\n{}\n",
                   text, exitStatusHelp);
}

} // namespace

int runDriver(std::span<const std::string> words) {
  if (words.empty()) {
    std::cerr << listCommands();
    return 2;
  }
  if (words.front() == "--version") {
    std::cout << "gptc " << build::version << "\n";
    return 0;
  }
  if (const std::optional<std::string> python = installation::findPython())
    offerPython(*python, installation::pythonPackages());
  const bool explains = llvm::is_contained({"help", "--help", "-h"}, words.front());
  const std::string &name = explains ? words.back() : words.front();
  std::vector<std::string> names;
  for (const Command &command : commands) {
    const CommandSyntax syntax = command.syntax();
    if (names.emplace_back(syntax.name) != name)
      continue;
    if (const Arguments arguments(syntax, words.subspan(1)); !explains && !arguments.asksForHelp())
      return command.run(arguments);
    std::cout << syntax.help("gptc");
    return 0;
  }
  if (!explains)
    throw InputError(strFormat("there is no command '{}'; the commands are {}{}", name,
                               join(names, ", "), didYouMean(name, names)));
  std::cout << listCommands();
  return 0;
}

} // namespace gptc
