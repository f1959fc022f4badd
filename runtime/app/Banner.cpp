// One labelled line for each thing that a user would otherwise have to guess.
#include "runtime/app/Banner.h"

#include "runtime/train/Schedule.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/data/Summary.h"
#include "support/weights/SavedModel.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace gptc {

namespace {

void addDropout(Banner &banner, const Config &config) {
  std::vector<std::string> rates;
  for (const auto key : {keys::model::embdPdrop, keys::model::attnPdrop, keys::model::residPdrop,
                         keys::model::attentionDropout, keys::lora::dropout})
    if (config.has(key) && config[key] > 0)
      rates.push_back(strFormat("{} {:g}", key, config[key]));
  banner.add("dropout", rates.empty() ? "none" : join(rates, ", "));
}

void addModel(Banner &banner, const Config &config, const Manifest &manifest) {
  const bool graph = config.has(keys::model::graph);
  const std::string form =
      graph ? config[keys::model::graph]
            : strFormat("{}, {}, {}, width {}, MLP {}", config[keys::model::modelType],
                        formatCount(config[keys::model::numHiddenLayers], "layer"),
                        formatCount(config[keys::model::numAttentionHeads], "head"),
                        config[keys::model::hiddenSize], config[keys::model::intermediateSize]);
  banner.add("model", strFormat("{}, vocabulary {}: {}", form, config[keys::model::vocabSize],
                                formatCount(manifest.parameters, "parameter")));
  if (!graph)
    addDropout(banner, config);
  if (!loadsWeights(config))
    return banner.add("weights", strFormat("random, seed {}", config[keys::train::seed]));
  banner.add("weights", config[keys::model::from]);
  if (config.has(keys::lora::from))
    banner.add(strFormat("with the adapter {}", config[keys::lora::from]));
  if (!isPresent(config[keys::model::from])) // A resumed run no longer needs the initial weights.
    return;
  for (const Config::Difference &difference : config.differencesFromSource())
    banner.add(strFormat("were saved with {} {}; this run uses {}", difference.key,
                         difference.there, difference.here));
}

void addTokenizer(Banner &banner, const Config &config, const Corpus &corpus) {
  if (!corpus.tokenizer)
    return banner.add("tokenizer", "none, so sampling takes and prints ids");
  const int64_t size = corpus.tokenizer->size(), vocabulary = config[keys::model::vocabSize];
  banner.add("tokenizer",
             strFormat("{}, {}", corpus.tokenizer->kind(), formatCount(size, "token")));
  if (size > vocabulary)
    banner.add(strFormat("the model has the first {} of them, and data with any other is refused",
                         formatCount(vocabulary)));
}

/// Adds a data set's summary, with `use` appended to its first line.
void addSet(Banner &banner, const char *label, std::vector<std::string> summary,
            const std::string &use) {
  summary[0] += use;
  for (const std::string &line : summary)
    banner.add(label, line);
}

std::string describeShare(int64_t taken, int64_t all) {
  return strFormat("{} evaluated", taken == all ? "all" : formatCount(taken) + " of them");
}

void addData(Banner &banner, const Config &config, const Corpus &corpus, const Trainer &trainer) {
  const int64_t sequence = config[keys::train::seqLen], every = config[keys::eval::every];
  addSet(banner, "data", summarize(corpus.train, sequence, trainer.plannedSamples()),
         ", " + config[keys::data::order]);
  if (config[keys::model::vocabSize] > UINT16_MAX + 1 &&
      std::ranges::count(corpus.train.sources, DataFormat::NanoGpt, &Dataset::Source::format) > 0)
    banner.add("warning: a uint16 file holds only the first 65,536 ids, so a smaller "
               "'model.vocab_size' would be faster");
  if (corpus.train.isChat())
    banner.add(config.is(keys::data::trainOn, "all") ? "every token is a target"
                                                     : "only the answers are targets");
  if (config[keys::data::maskDocuments])
    banner.add("attention stays inside each document");
  if (config.has(keys::data::ignoreToken))
    banner.add(strFormat("targets with id {} are not counted", config[keys::data::ignoreToken]));
  if (corpus.validation)
    addSet(banner, "validation", summarize(*corpus.validation, sequence),
           strFormat(
               "; {}{}",
               describeShare(trainer.evaluationSamples(), corpus.validation->sampleCount(sequence)),
               every == 0   ? " at the start and the end"
               : every == 1 ? " after each step"
                            : strFormat(" every {}", formatCount(every, "step"))));
  else
    banner.add("validation", "none");
  if (corpus.test)
    addSet(banner, "test", summarize(*corpus.test, sequence), "; each once, at the end");
}

void addSteps(Banner &banner, const Config &config, const Executor &executor,
              const Trainer &trainer) {
  const Manifest &manifest = executor.manifest();
  const int64_t batch = config[keys::train::globalBatch], steps = config[keys::train::steps];
  const double epochs = static_cast<double>(trainer.plannedSamples()) /
                        static_cast<double>(trainer.samplesPerEpoch());
  banner.add("batch", manifest.describeBatch(batch, executor.mesh()));
  const bool pairs = config.is(keys::train::objective, "dpo");
  if (pairs)
    banner.add(strFormat("a step has {}, {}", formatCount(batch, "pair"),
                         trainer.packsPairs() ? "packed into as few of those sequences as hold them"
                                              : "each in a sequence of its own"));
  banner.add("length", strFormat("{} = {} = {:.2f} epochs", formatCount(steps, "step"),
                                 pairs ? formatCount(trainer.plannedSamples(), "pair")
                                       : formatCount(steps * batch * manifest.sequence, "token"),
                                 epochs));
}

void addOptimizer(Banner &banner, const Config &config) {
  const double warmup = config[keys::optimizer::warmupSteps];
  for (const std::string &line : OptimizerScalars::describe(config))
    banner.add("optimizer", line);
  banner.add("rate", Schedule(config).describe());
  if (warmup > 0 && warmup >= static_cast<double>(config[keys::train::steps]))
    banner.add("warning: the run ends before its warm-up does");
}

void addPrecision(Banner &banner, const Config &config, const Executor &executor) {
  const bool cpu = config.is(keys::target::kind, "cpu");
  const std::string precision =
      config.has(keys::train::precision) ? config[keys::train::precision] : "fp32";
  if (precision == "fp32")
    return banner.add("precision", config[keys::train::tf32] && !cpu
                                       ? "fp32, with TF32 in matrix products"
                                       : "fp32");
  if (cpu && executor.arithmetic() == Arithmetic::Fp32)
    return banner.add(
        "precision",
        strFormat("the CPU computes in fp32, although {} was asked for{}", precision,
                  precision == "bf16"
                      ? "; 'target.bf16' is none, as on a CPU without bf16 instructions"
                      : ""));
  banner.add("precision", strFormat("{} activations; fp32 master weights, gradients and moments",
                                    precision == "fp8" ? "fp8 projections, bf16" : precision));
  if (precision == "fp16")
    banner.add(strFormat("loss scale {:g}, doubled after {}, at least {:g}",
                         config[keys::train::lossScaleInitial],
                         formatCount(config[keys::train::lossScaleWindow], "clean step"),
                         config[keys::train::lossScaleMin]));
}

std::string describeMemory(const MemoryBreakdown &memory, std::string_view where) {
  return strFormat(
      "{}{} = parameters {} + gradients {} + optimizer {} + inputs and outputs {} + scratch {}{}",
      formatBytes(memory.total()), where, formatBytes(memory.parameters),
      formatBytes(memory.gradients), formatBytes(memory.optimizer),
      formatBytes(memory.inputsAndOutputs), formatBytes(memory.scratch),
      memory.cache > 0 ? " + key-value cache " + formatBytes(memory.cache) : "");
}

void addProgram(Banner &banner, const Config &config, const Executor &executor) {
  const bool several = executor.mesh().devices() > 1, cpu = config.is(keys::target::kind, "cpu");
  banner.add("target",
             strFormat("{}: {}", config[keys::target::kind], executor.device().describe()));
  addPrecision(banner, config, executor);
  banner.add("memory",
             describeMemory(executor.manifest().memory, several ? " on each device" : ""));
  if (const MemoryBreakdown &host = executor.manifest().hostMemory;
      host.total() > host.inputsAndOutputs)
    banner.add(describeMemory(host, several ? " pinned on the host for each rank"
                                            : " pinned on the host"));
  if (config[keys::debug::separateBuffers])
    banner.add(
        strFormat("allocated as separate buffers: {}", formatBytes(executor.allocatedBytes())));

  for (const std::string &choice : executor.manifest().choices)
    banner.add("compiler", choice);
  if (!cpu)
    banner.add("launching", config[keys::cuda::graphs]
                                ? "one CUDA graph for each micro-batch"
                                : "kernel by kernel ('cuda.graphs' is off), which is slower");
  if (!cpu && !config[keys::train::deterministic])
    banner.add("repeating", "'train.deterministic' is false, so attention may use atomic sums, and "
                            "two runs may differ in their last bits");
  for (const auto &[choice, kernels] : executor.kernelChoices())
    banner.add("kernels", strFormat("{} {}", kernels, choice));
  for (const std::string &note : executor.trials().notes)
    banner.add("kernels", note);
}

} // namespace

Banner::Banner(const Config &config, const Corpus &corpus, const Executor &executor,
               const Trainer &trainer) {
  addModel(*this, config, executor.manifest());
  addTokenizer(*this, config, corpus);
  addData(*this, config, corpus, trainer);
  addSteps(*this, config, executor, trainer);
  addOptimizer(*this, config);
  addProgram(*this, config, executor);
}

void Banner::add(std::string label, std::string line) {
  if (sections.empty() || sections.back().first != label)
    sections.emplace_back(std::move(label), std::vector<std::string>());
  add(std::move(line));
}

std::string Banner::toText() const {
  std::string text;
  for (const auto &[label, lines] : sections)
    for (const std::string &line : lines)
      text += labelled(&line == lines.data() ? label : "", line);
  return text;
}

std::string Banner::toJson() const {
  nlohmann::json object;
  for (const auto &[label, lines] : sections)
    object[label] = lines;
  return printJson(object, 2) + "\n";
}

} // namespace gptc
