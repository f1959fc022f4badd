#include "gptc/Driver/Commands.h"

#include "Check.h"
#include "Doctor.h"
#include "Execute.h"
#include "Export.h"
#include "FirstRunCheck.h"
#include "Help.h"
#include "Inference.h"
#include "Schema.h"
#include "TokenizeCommand.h"
#include "gptc/Frontend/Frontend.h"
#include "gptc/Import/Import.h"
#include "gptc/Planner/Parallelism.h"
#include "gptc/Planner/PlanJson.h"
#include "gptc/Planner/Search.h"
#include "gptc/Report/PlanReport.h"
#include "gptc/Toolchain/BuildPaths.h"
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
#include "support/weights/CheckpointStore.h"
#include "support/weights/RunFolder.h"

#include <iostream>

namespace fs = std::filesystem;

namespace gptc {
namespace {

/// Checks `model.graph`, if there is one, and fills in the keys that follow from it.
void resolveGraph(Config &config) {
  if (!config.has(keys::model::graph))
    return;
  const GraphSizes sizes = measureGraph(config);
  config.set(keys::model::vocabSize, sizes.vocabulary);
  config.set(keys::model::hiddenSize, sizes.width);
}

using Words = std::span<const std::string>;

Config loadConfig(const Arguments &arguments, const Config *resumed = nullptr) {
  Config config = Config::load(arguments.solePositional("the configuration file"),
                               arguments.values("--set"), resumed);
  resolveGraph(config);
  return config;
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

int train(Words words) {
  const Arguments arguments = TrainRequest::parse(words);
  if (arguments.value("--config"))
    throw InputError("unknown option '--config'; name the configuration's file without it");
  const std::optional<std::string> out = arguments.value("--out");
  const Resumed resumed = out ? findResumed(*out) : Resumed();
  Config config = loadConfig(arguments, resumed.config ? &*resumed.config : nullptr);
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
  if (!resumed.config && (!launcher || launcher->size == 1))
    checkInputs(config, run);
  else if (!launcher || launcher->rank == 0)
    checkRunSettings(config);
  resolveVocabulary(config, run, resumed.tokenizer);
  if (resumed.config && config.is(keys::train::microBatch, "auto") && dependsOnMicroBatch(config))
    config.set(keys::train::microBatch, (*resumed.config)[keys::train::microBatch]);
  std::vector<std::string> forwarded{"--out", run};
  if (request.force)
    forwarded.emplace_back("--force");
  for (const char *option : {"--profile", "--allow-change", "--checkpoint"})
    for (const std::string &value : arguments.values(option))
      forwarded.insert(forwarded.end(), {option, value});
  const fs::path executable = prepareExecutable(config);
  requireCheckedGpu(config);
  become(executable, config, forwarded);
}

int check(Words words) {
  forgetLoneLauncher();
  if (findLauncher())
    throw InputError("'gptc check' starts its own ranks; run it as one task");
  Config config = loadConfig(Arguments(words, {"--set"}, {}));
  // Run the search on the full model, since the small copy would need none of its choices.
  if (config.has(keys::model::vocabSize)) {
    const Target target = resolveTarget(config);
    const std::unique_ptr<mlir::MLIRContext> context = makeContext();
    searchFastest(Lowering(*context, config, target)).chosen.strategy.settle(config);
  }
  config.set(keys::parallel::tensor, possibleMeshes(config).front().tensor);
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

int plan(Words words) {
  const Arguments arguments(words, {"--set", "--html"}, {"--json", "--kernels", "--force"});
  Config config = Config::loadToPlan(arguments.solePositional("the configuration file"),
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
  resolveVocabulary(config);
  const Target target = resolveTarget(config);
  const Plan plan(config, target);
  std::cout << (arguments.flag("--json") ? reportAsJson(plan, PlanDetail::Command)
                                         : reportAsText(plan, arguments.flag("--kernels")))
            << std::flush;
  if (page)
    writePage(plan, fs::path(arguments.positionals().front()).stem(), *page);
  plan.requireFit();
  return 0;
}

/// Appends a seal line, from which gptc can later tell whether the file has been edited.
std::string withSeal(llvm::StringRef graph) {
  if (const auto [body, last] = graph.rtrim().rsplit('\n'); last.starts_with("// gptc-seal:"))
    graph = body;
  return strFormat("{}\n// {}\n", graph.rtrim().str(), blankSeal("graph"));
}

int compile(Words words) {
  const Arguments arguments(words, {"-o", "--emit", "--set"}, {"--force"});
  Config config = loadConfig(arguments);
  const fs::path output = arguments.required("-o", "where to write the result");
  const std::string emit = arguments.value("--emit").value_or("exe");
  if (emit != "exe" && emit != "source" && emit != "mlir")
    throw InputError(strFormat("--emit is '{}', expected exe, source or mlir", emit));
  if (output == "-" && emit != "mlir")
    throw InputError("only --emit mlir can go to standard output; give -o a path");
  std::optional<Output> file;
  if (emit != "source" && output != "-")
    file = openOutput(arguments, "-o", emit == "exe" ? "executable" : "graph", config);
  resolveVocabulary(config);

  if (emit == "mlir") {
    const std::string graph = withSeal(printForwardGraph(config));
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

bool asksForHelp(Words words) {
  for (size_t i = 0; i < words.size(); ++i)
    if ((words[i] == "--help" || words[i] == "-h") && (i == 0 || words[i - 1] != "--prompt"))
      return true;
  return words.front() == "help";
}

} // namespace

int runDriver(Words words) {
  if (words.empty()) {
    std::cerr << helpFor("");
    return 2;
  }
  if (asksForHelp(words)) {
    std::cout << helpFor(words.front() == "help" ? words.back() : words.front());
    return 0;
  }
  const std::string &name = words.front();
  if (name == "--version") {
    std::cout << "gptc " << build::version << "\n";
    return 0;
  }
  static constexpr std::pair<const char *, int (*)(Words)> commands[] = {
      {"train", train},      {"sample", runSample}, {"eval", runEval},    {"export", runExport},
      {"plan", plan},        {"check", check},      {"compile", compile}, {"tokenize", runTokenize},
      {"import", runImport}, {"doctor", runDoctor}, {"schema", runSchema}};
  std::vector<std::string> names;
  for (const auto &[known, run] : commands) {
    if (name == known)
      return run(words.subspan(1));
    names.emplace_back(known);
  }
  throw InputError(strFormat("there is no command '{}'; the commands are {}{}", name,
                             join(names, ", "), didYouMean(name, names)));
}

} // namespace gptc
