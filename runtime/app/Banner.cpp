// One labelled line for each thing that a user would otherwise have to guess.
#include "runtime/app/Banner.h"

#include "runtime/train/Schedule.h"
#include "support/base/Format.h"
#include "support/data/Summary.h"
#include "support/weights/SavedModel.h"

#include <algorithm>
#include <iomanip>
#include <utility>

namespace gptc {

namespace {

std::string describeDropout(const Config &config) {
  std::vector<std::string> rates;
  for (const char *key :
       {"model.embd_pdrop", "model.attn_pdrop", "model.resid_pdrop", "model.attention_dropout"})
    if (config.has(key) && config.number(key) > 0)
      rates.push_back(concat(key, " ", config.number(key)));
  return labelled("dropout", rates.empty() ? "none" : join(rates, ", "));
}

std::string describeModel(const Config &config, const Manifest &manifest) {
  const bool graph = config.has("model.graph");
  const std::string form =
      graph ? config.text("model.graph")
            : concat(config.text("model.model_type"), ", ",
                     formatCount(config.integer("model.num_hidden_layers"), "layer"), ", ",
                     formatCount(config.integer("model.num_attention_heads"), "head"), ", width ",
                     config.integer("model.hidden_size"), ", MLP ",
                     config.integer("model.intermediate_size"));
  std::string text = labelled("model", form, ", vocabulary ", config.integer("model.vocab_size"),
                              ": ", formatCount(manifest.parameters, "parameter")) +
                     (graph ? "" : describeDropout(config));
  if (!loadsWeights(config))
    return text + labelled("weights", "random, seed ", config.integer("train.seed"));
  text += labelled("weights", config.text("model.from"));
  if (!isPresent(config.text("model.from"))) // A resumed run no longer needs it.
    return text;
  for (const Config::Difference &difference : config.differencesFromSource())
    text += labelled("", "were saved with ", difference.key, " ", difference.there,
                     "; this run uses ", difference.here);
  return text;
}

std::string describeTokenizer(const Config &config, const Corpus &corpus) {
  if (!corpus.tokenizer)
    return labelled("tokenizer", "none, so sampling takes and prints ids");
  const int64_t size = corpus.tokenizer->size(), vocabulary = config.integer("model.vocab_size");
  std::string text =
      labelled("tokenizer", corpus.tokenizer->kind(), ", ", formatCount(size, "token"));
  if (size > vocabulary)
    text += labelled("", "the model has the first ", formatCount(vocabulary),
                     " of them, and data with any other is refused");
  return text;
}

/// `use` ends the first line.
std::string describeSet(std::string_view label, std::vector<std::string> summary,
                        const std::string &use) {
  summary[0] += use;
  std::string text;
  for (const std::string &each : summary)
    text += labelled(std::exchange(label, ""), each);
  return text;
}

std::string describeShare(int64_t taken, int64_t all) {
  return concat(taken == all ? "all" : formatCount(taken) + " of them", " evaluated");
}

std::string describeData(const Config &config, const Corpus &corpus, const Trainer &trainer) {
  const int64_t sequence = config.integer("train.seq_len"), every = config.integer("eval.every");
  const int64_t drawn = config.integer("train.steps") * config.integer("train.global_batch");
  std::string text = describeTokenizer(config, corpus);
  text += describeSet("data", summarize(corpus.train, sequence, drawn),
                      ", " + config.text("data.order"));
  if (config.integer("model.vocab_size") > UINT16_MAX + 1 &&
      std::ranges::count(corpus.train.sources, DataFormat::NanoGpt, &Dataset::Source::format) > 0)
    text += labelled("", "warning: a uint16 file holds only the first 65,536 ids, so a smaller"
                         " 'model.vocab_size' would be faster");
  if (config.has("data.ignore_token"))
    text +=
        labelled("", "targets with id ", config.integer("data.ignore_token"), " are not counted");
  if (corpus.validation)
    text += describeSet(
        "validation", summarize(*corpus.validation, sequence),
        concat("; ",
               describeShare(trainer.evaluationSamples(), corpus.validation->sampleCount(sequence)),
               every == 0   ? " at the start and the end"
               : every == 1 ? " after each step"
                            : concat(" every ", formatCount(every, "step"))));
  else
    text += labelled("validation", "none");
  if (corpus.test)
    text += describeSet("test", summarize(*corpus.test, sequence), "; each once, at the end");
  return text;
}

std::string describeSteps(const Config &config, const Executor &executor, const Trainer &trainer) {
  const Manifest &manifest = executor.manifest();
  const int64_t batch = config.integer("train.global_batch"), steps = config.integer("train.steps");
  const double epochs =
      static_cast<double>(steps * batch) / static_cast<double>(trainer.samplesPerEpoch());
  return labelled("batch", manifest.describeBatch(batch, executor.mesh())) +
         labelled("length", formatCount(steps, "step"), " = ",
                  formatCount(steps * batch * manifest.sequence, "token"), " = ", std::fixed,
                  std::setprecision(2), epochs, " epochs") +
         (config.flag("checkpoint.enabled")
              ? ""
              : labelled("saving",
                         "nothing: 'checkpoint.enabled' is false, so the weights will be lost"));
}

std::string describeOptimizer(const Config &config) {
  const std::vector<double> betas = config.numbers("optimizer.betas");
  const double clip = config.number("optimizer.clip");
  const double warmup = config.number("optimizer.warmup_steps");
  const bool neverPeaks = warmup > 0 && warmup >= config.number("train.steps");
  return labelled("optimizer", "AdamW, betas ", betas[0], " and ", betas[1], ", weight decay ",
                  config.number("optimizer.weight_decay"),
                  config.flag("optimizer.decay_vectors") ? " on every tensor, " : ", ",
                  clip > 0 ? concat("clip ", clip) : "no clipping") +
         labelled("rate", Schedule(config).describe()) +
         (neverPeaks ? labelled("", "warning: the run ends before its warm-up does") : "");
}

std::string describePrecision(const Config &config) {
  const std::string precision =
      config.has("train.precision") ? config.text("train.precision") : "fp32";
  if (precision == "fp32")
    return labelled("precision", "fp32",
                    config.flag("train.tf32") && !config.is("target.kind", "cpu")
                        ? ", with TF32 in matrix products"
                        : "");
  if (config.is("target.kind", "cpu"))
    return labelled("precision", "the CPU computes in fp32, although ", precision,
                    " was asked for");
  std::string text =
      labelled("precision", precision, " activations; fp32 master weights, gradients and moments");
  if (precision == "fp16")
    text +=
        labelled("", "loss scale ", config.number("train.loss_scale.initial"), ", doubled after ",
                 formatCount(config.integer("train.loss_scale.window"), "clean step"),
                 ", at least ", config.number("train.loss_scale.min"));
  return text;
}

std::string describeMemory(const MemoryBreakdown &memory, std::string_view where) {
  return concat(formatBytes(memory.total()), where, " = parameters ",
                formatBytes(memory.parameters), " + gradients ", formatBytes(memory.gradients),
                " + optimizer ", formatBytes(memory.optimizer), " + inputs and outputs ",
                formatBytes(memory.inputsAndOutputs), " + scratch ", formatBytes(memory.scratch));
}

std::string describeProgram(const Config &config, const Executor &executor) {
  const bool several = executor.mesh().devices() > 1;
  std::string text =
      labelled("target", config.text("target.kind"), ": ", executor.device().describe()) +
      describePrecision(config) +
      labelled("memory",
               describeMemory(executor.manifest().memory, several ? " on each device" : ""));
  if (const MemoryBreakdown &host = executor.manifest().hostMemory;
      host.total() > host.inputsAndOutputs)
    text += labelled("", describeMemory(host, several ? " pinned on the host for each rank"
                                                      : " pinned on the host"));
  if (config.flag("debug.separate_buffers"))
    text += labelled("", "allocated as separate buffers: ", formatBytes(executor.allocatedBytes()));

  const char *label = "compiler";
  for (const std::string &choice : executor.manifest().choices)
    text += labelled(std::exchange(label, ""), choice);
  if (!config.is("target.kind", "cpu"))
    text += labelled("launching", config.flag("cuda.graphs")
                                      ? "one CUDA graph for each micro-batch"
                                      : "kernel by kernel ('cuda.graphs' is off), which is slower");
  if (!config.is("target.kind", "cpu") && !config.flag("train.deterministic"))
    text +=
        labelled("repeating", "'train.deterministic' is false, so attention may use atomic sums,"
                              " and two runs may differ in their last bits");
  label = "kernels";
  for (const auto &[choice, kernels] : executor.kernelChoices())
    text += labelled(std::exchange(label, ""), kernels, " ", choice);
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
