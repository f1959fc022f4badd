// One labelled line for each thing that a user would otherwise have to guess.
#include "runtime/app/Banner.h"

#include "runtime/train/Schedule.h"
#include "support/base/Format.h"
#include "support/data/Summary.h"
#include "support/weights/SavedModel.h"

#include <algorithm>
#include <utility>

namespace gptc {

namespace {

std::string describeDropout(const Config &config) {
  std::vector<std::string> rates;
  for (const auto key : {keys::model::embdPdrop, keys::model::attnPdrop, keys::model::residPdrop,
                         keys::model::attentionDropout})
    if (config.has(key) && config[key] > 0)
      rates.push_back(strFormat("{} {:g}", key, config[key]));
  return labelled("dropout", rates.empty() ? "none" : join(rates, ", "));
}

std::string describeModel(const Config &config, const Manifest &manifest) {
  const bool graph = config.has(keys::model::graph);
  const std::string form =
      graph ? config[keys::model::graph]
            : strFormat("{}, {}, {}, width {}, MLP {}", config[keys::model::modelType],
                        formatCount(config[keys::model::numHiddenLayers], "layer"),
                        formatCount(config[keys::model::numAttentionHeads], "head"),
                        config[keys::model::hiddenSize], config[keys::model::intermediateSize]);
  std::string text =
      labelled("model", strFormat("{}, vocabulary {}: {}", form, config[keys::model::vocabSize],
                                  formatCount(manifest.parameters, "parameter"))) +
      (graph ? "" : describeDropout(config));
  if (!loadsWeights(config))
    return text + labelled("weights", strFormat("random, seed {}", config[keys::train::seed]));
  text += labelled("weights", config[keys::model::from]);
  if (!isPresent(config[keys::model::from])) // A resumed run no longer needs the initial weights.
    return text;
  for (const Config::Difference &difference : config.differencesFromSource())
    text += labelled("", strFormat("were saved with {} {}; this run uses {}", difference.key,
                                   difference.there, difference.here));
  return text;
}

std::string describeTokenizer(const Config &config, const Corpus &corpus) {
  if (!corpus.tokenizer)
    return labelled("tokenizer", "none, so sampling takes and prints ids");
  const int64_t size = corpus.tokenizer->size(), vocabulary = config[keys::model::vocabSize];
  std::string text = labelled(
      "tokenizer", strFormat("{}, {}", corpus.tokenizer->kind(), formatCount(size, "token")));
  if (size > vocabulary)
    text += labelled(
        "", strFormat("the model has the first {} of them, and data with any other is refused",
                      formatCount(vocabulary)));
  return text;
}

/// Formats a data set's summary, with `use` appended to its first line.
std::string describeSet(std::string_view label, std::vector<std::string> summary,
                        const std::string &use) {
  summary[0] += use;
  std::string text;
  for (const std::string &each : summary)
    text += labelled(std::exchange(label, ""), each);
  return text;
}

std::string describeShare(int64_t taken, int64_t all) {
  return strFormat("{} evaluated", taken == all ? "all" : formatCount(taken) + " of them");
}

std::string describeData(const Config &config, const Corpus &corpus, const Trainer &trainer) {
  const int64_t sequence = config[keys::train::seqLen], every = config[keys::eval::every];
  const int64_t drawn = config[keys::train::steps] * config[keys::train::globalBatch];
  std::string text = describeTokenizer(config, corpus);
  text += describeSet("data", summarize(corpus.train, sequence, drawn),
                      ", " + config[keys::data::order]);
  if (config[keys::model::vocabSize] > UINT16_MAX + 1 &&
      std::ranges::count(corpus.train.sources, DataFormat::NanoGpt, &Dataset::Source::format) > 0)
    text += labelled("", "warning: a uint16 file holds only the first 65,536 ids, so a smaller "
                         "'model.vocab_size' would be faster");
  if (config.has(keys::data::ignoreToken))
    text += labelled(
        "", strFormat("targets with id {} are not counted", config[keys::data::ignoreToken]));
  if (corpus.validation)
    text +=
        describeSet("validation", summarize(*corpus.validation, sequence),
                    strFormat("; {}{}",
                              describeShare(trainer.evaluationSamples(),
                                            corpus.validation->sampleCount(sequence)),
                              every == 0   ? " at the start and the end"
                              : every == 1 ? " after each step"
                                           : strFormat(" every {}", formatCount(every, "step"))));
  else
    text += labelled("validation", "none");
  if (corpus.test)
    text += describeSet("test", summarize(*corpus.test, sequence), "; each once, at the end");
  return text;
}

std::string describeSteps(const Config &config, const Executor &executor, const Trainer &trainer) {
  const Manifest &manifest = executor.manifest();
  const int64_t batch = config[keys::train::globalBatch], steps = config[keys::train::steps];
  const double epochs =
      static_cast<double>(steps * batch) / static_cast<double>(trainer.samplesPerEpoch());
  return labelled("batch", manifest.describeBatch(batch, executor.mesh())) +
         labelled("length",
                  strFormat("{} = {} = {:.2f} epochs", formatCount(steps, "step"),
                            formatCount(steps * batch * manifest.sequence, "token"), epochs)) +
         (config[keys::checkpoint::enabled]
              ? ""
              : labelled("saving",
                         "nothing: 'checkpoint.enabled' is false, so the weights will be lost"));
}

std::string describeOptimizer(const Config &config) {
  const double clip = config[keys::optimizer::clip];
  const double warmup = config[keys::optimizer::warmupSteps];
  const bool neverPeaks = warmup > 0 && warmup >= static_cast<double>(config[keys::train::steps]);
  return labelled("optimizer",
                  strFormat("{}{}{}", OptimizerScalars(config).description,
                            config[keys::optimizer::decayVectors] ? " on every tensor, " : ", ",
                            clip > 0 ? strFormat("clip {:g}", clip) : "no clipping")) +
         labelled("rate", Schedule(config).describe()) +
         (neverPeaks ? labelled("", "warning: the run ends before its warm-up does") : "");
}

std::string describePrecision(const Config &config) {
  const std::string precision =
      config.has(keys::train::precision) ? config[keys::train::precision] : "fp32";
  if (precision == "fp32")
    return labelled("precision", strFormat("fp32{}", config[keys::train::tf32] &&
                                                             !config.is(keys::target::kind, "cpu")
                                                         ? ", with TF32 in matrix products"
                                                         : ""));
  if (config.is(keys::target::kind, "cpu"))
    return labelled("precision",
                    strFormat("the CPU computes in fp32, although {} was asked for", precision));
  std::string text =
      labelled("precision",
               strFormat("{} activations; fp32 master weights, gradients and moments", precision));
  if (precision == "fp16")
    text += labelled("", strFormat("loss scale {:g}, doubled after {}, at least {:g}",
                                   config[keys::train::lossScaleInitial],
                                   formatCount(config[keys::train::lossScaleWindow], "clean step"),
                                   config[keys::train::lossScaleMin]));
  return text;
}

std::string describeMemory(const MemoryBreakdown &memory, std::string_view where) {
  return strFormat(
      "{}{} = parameters {} + gradients {} + optimizer {} + inputs and outputs {} + scratch {}",
      formatBytes(memory.total()), where, formatBytes(memory.parameters),
      formatBytes(memory.gradients), formatBytes(memory.optimizer),
      formatBytes(memory.inputsAndOutputs), formatBytes(memory.scratch));
}

std::string describeProgram(const Config &config, const Executor &executor) {
  const bool several = executor.mesh().devices() > 1;
  std::string text =
      labelled("target",
               strFormat("{}: {}", config[keys::target::kind], executor.device().describe())) +
      describePrecision(config) +
      labelled("memory",
               describeMemory(executor.manifest().memory, several ? " on each device" : ""));
  if (const MemoryBreakdown &host = executor.manifest().hostMemory;
      host.total() > host.inputsAndOutputs)
    text += labelled("", describeMemory(host, several ? " pinned on the host for each rank"
                                                      : " pinned on the host"));
  if (config[keys::debug::separateBuffers])
    text += labelled(
        "", strFormat("allocated as separate buffers: {}", formatBytes(executor.allocatedBytes())));

  const char *label = "compiler";
  for (const std::string &choice : executor.manifest().choices)
    text += labelled(std::exchange(label, ""), choice);
  if (!config.is(keys::target::kind, "cpu"))
    text += labelled("launching", config[keys::cuda::graphs]
                                      ? "one CUDA graph for each micro-batch"
                                      : "kernel by kernel ('cuda.graphs' is off), which is slower");
  if (!config.is(keys::target::kind, "cpu") && !config[keys::train::deterministic])
    text += labelled("repeating", "'train.deterministic' is false, so attention may use atomic "
                                  "sums, and two runs may differ in their last bits");
  label = "kernels";
  for (const auto &[choice, kernels] : executor.kernelChoices())
    text += labelled(std::exchange(label, ""), strFormat("{} {}", kernels, choice));
  for (const std::string &note : executor.trials().notes)
    text += labelled("", note);
  return text;
}

} // namespace

std::string makeBanner(const Config &config, const Corpus &corpus, const Executor &executor,
                       const Trainer &trainer) {
  return describeModel(config, executor.manifest()) + describeData(config, corpus, trainer) +
         describeSteps(config, executor, trainer) + describeOptimizer(config) +
         describeProgram(config, executor);
}

} // namespace gptc
