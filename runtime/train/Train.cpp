// The order of a run: inputs, folder, banner, steps, weights.
#include "runtime/train/Train.h"

#include "runtime/train/Agreement.h"
#include "runtime/train/Banner.h"
#include "runtime/train/Metrics.h"
#include "runtime/train/Profile.h"
#include "runtime/train/Progress.h"
#include "runtime/train/RunWriter.h"
#include "runtime/train/Weights.h"
#include "support/Error.h"
#include "support/Format.h"
#include "support/Inputs.h"
#include "support/RunFolder.h"
#include "support/Tuning.h"

#include <cmath>

namespace gptc {

namespace fs = std::filesystem;

static void requireFinite(double value, const char *what, int64_t step) {
  if (!std::isfinite(value))
    throw RunError(concat(
        "the ", what, " is not finite (", value, ") at step ", step,
        ", so no weights were written; lower 'optimizer.lr', or check the initial", " weights"));
}

namespace {

/// What `--profile` asks for.
struct Tracing {
  Executor &executor;
  const fs::path &file;

  /// The first two steps warm the caches and the libraries.
  bool covers(int64_t step, int64_t steps) const {
    return !file.empty() && step == std::min<int64_t>(3, steps);
  }

  StepResult step(Trainer &trainer, Progress &progress) const {
    // Every rank does this: NCCL needs all of them to replay a graph, or none.
    Profile profile(executor.tables(), executor.device());
    executor.setProfile(&profile);
    const StepResult result = trainer.step();
    executor.setProfile(nullptr);
    if (executor.job().rank() == 0)
      progress.showText(result.step, "profiled\n" + profile.finish(file));
    return result;
  }
};

} // namespace

/// Only rank 0 has `metrics`. It also judges each result, so that a bad one is on record first.
static void runSteps(Trainer &trainer, const Config &config, std::optional<Metrics> &metrics,
                     const Tracing &tracing, std::FILE *console) {
  const int64_t steps = config.integer("train.steps"), evalEvery = config.integer("eval.every");
  Progress progress(console, steps, config.integer("log.every"));
  const auto evaluate = [&](int64_t step) {
    if (trainer.evaluationSamples() == 0)
      return;
    const std::optional<double> loss = trainer.evaluate();
    if (!metrics)
      return;
    metrics->recordEvaluation(step, loss);
    progress.showEvaluation(step, loss);
    requireFinite(loss.value_or(0), "validation loss", step);
  };
  int64_t skipped = 0;
  const auto report = [&](const StepResult &result) {
    if (!metrics)
      return;
    metrics->recordStep(result);
    progress.showStep(result);
    requireFinite(result.loss, "loss", result.step);
    skipped += result.skipped;
    if (skipped == steps)
      throw RunError("the gradients overflowed in every step, so no weights were written; lower"
                     " 'train.loss_scale.initial', or train for longer");
    if (!result.skipped)
      requireFinite(result.gradNorm, "gradient's norm", result.step);
  };

  evaluate(0);
  for (int64_t step = 1; step <= steps; ++step) {
    report(tracing.covers(step, steps) ? tracing.step(trainer, progress) : trainer.step());
    if (step == steps || (evalEvery > 0 && step % evalEvery == 0))
      evaluate(step);
  }
}

static Corpus loadInputs(Job &job, const Config &config) {
  checkRunSettings(config);
  Corpus corpus = Corpus::load(config);
  requireSame(job, "the fingerprint of the data ('data.train', 'data.validation')",
              corpus.fingerprint());
  const std::optional<fs::path> weights = initialWeights(config);
  requireSame(job, "the start ('model.from')", weights ? "loaded weights" : "random weights");
  if (weights)
    requireSameFile(job, "the weights of 'model.from'", *weights);
  return corpus;
}

/// Rank 0 times what `file` leaves open, and the others take its choices, so that one file repeats
/// the whole job's bits.
static void tune(Executor &executor, const Corpus &corpus, const fs::path &file, Tuning &tuning) {
  Job &job = executor.job();
  executor.device().tuning = &tuning;
  if (job.rank() == 0) {
    tuning = Tuning::load(file);
    executor.prepare(Entry::Last); // It has all of `Micro`'s products.
    if (corpus.validation)
      executor.prepare(Entry::Eval);
  }
  tuning = Tuning::fromJson(broadcastText(job, tuning.toJson()), "rank 0");
}

void train(Executor &executor, const Config &config, const fs::path &run, const fs::path &trace,
           std::FILE *console) {
  const Stopwatch stopwatch;
  const auto say = [console](const auto &...parts) {
    std::fputs(concat(parts..., "\n").c_str(), console);
    std::fflush(console);
  };
  Job &job = executor.job();
  const bool first = job.rank() == 0;

  const Corpus corpus = loadInputs(job, config);
  if (!trace.empty() && config.integer("train.steps") == 0)
    throw InputError("--profile needs a step to time; raise 'train.steps'");
  if (!trace.empty() && first)
    Profile::checkDestination(trace, run);
  bool finished = first && holdsFinishedRun(run, config, corpus);
  job.broadcast(&finished, sizeof finished);
  if (finished)
    return say(run, " already holds this run, finished; nothing to do",
               trace.empty() ? "" : ", and so nothing to profile");
  Tuning tuning;
  if (config.flag("cuda.tune"))
    tune(executor, corpus, run / runFiles::tuning, tuning);
  if (config.flag("cuda.graphs"))
    executor.useRecordings(first ? console : stderr);
  // Ranks wait for a slow one at barriers, where unlike in a collective there is no time limit.
  job.barrier();
  Trainer trainer(executor, config, corpus);
  job.barrier();

  std::optional<RunWriter> writer;
  if (first) {
    const std::string banner = makeBanner(config, corpus, executor, trainer);
    writer.emplace(run, config, corpus);
    if (!tuning.choices.empty())
      tuning.save(run / runFiles::tuning);
    say(banner);
    if (!writer->renamed().empty())
      say(run, " held an unfinished run; starting again, and keeping ",
          join(writer->renamed(), ", "));
  }
  job.barrier();
  if (config.has("debug.gradients")) {
    const fs::path file = config.text("debug.gradients");
    if (first)
      fs::create_directories(file.parent_path());
    if (trainer.saveFirstGradients(file))
      say("the first step's gradients are in ", file);
    else
      say("warning: the first step's gradients are not finite, so ", file, " was not written");
    job.barrier();
  }

  std::optional<Metrics> metrics;
  if (first)
    metrics.emplace(run / runFiles::metrics, executor);
  runSteps(trainer, config, metrics, {executor, trace}, console);
  saveWeights(executor, run / runFiles::weights, weightsMetadata(corpus));
  say("finished in ", formatDuration(stopwatch.seconds()), "; the weights are in ",
      run / runFiles::weights);
}

} // namespace gptc
