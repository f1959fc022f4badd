// The order of a run: device, inputs, folder, banner, steps, weights.
#include "runtime/train/Train.h"

#include "runtime/train/Banner.h"
#include "runtime/train/Metrics.h"
#include "runtime/train/Profile.h"
#include "runtime/train/Progress.h"
#include "runtime/train/RunWriter.h"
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
  const Program &program;
  Executor &executor;
  const fs::path &file;

  /// The first two steps warm the caches and the libraries.
  bool covers(int64_t step, int64_t steps) const {
    return !file.empty() && step == std::min<int64_t>(3, steps);
  }

  StepResult step(Trainer &trainer, Progress &progress) const {
    Profile profile(program, executor.device());
    executor.setProfile(&profile);
    const StepResult result = trainer.step();
    executor.setProfile(nullptr);
    progress.showText(result.step, "profiled\n" + profile.finish(file));
    return result;
  }
};

} // namespace

static void runSteps(Trainer &trainer, const Config &config, Metrics &metrics,
                     const Tracing &tracing, std::FILE *console) {
  const int64_t steps = config.integer("train.steps"), evalEvery = config.integer("eval.every");
  Progress progress(console, steps, config.integer("log.every"));
  const auto evaluate = [&](int64_t step) {
    if (trainer.evaluationSamples() == 0)
      return;
    const std::optional<double> loss = trainer.evaluate();
    metrics.recordEvaluation(step, loss);
    progress.showEvaluation(step, loss);
    requireFinite(loss.value_or(0), "validation loss", step);
  };

  evaluate(0);
  int64_t skipped = 0;
  for (int64_t step = 1; step <= steps; ++step) {
    const StepResult result =
        tracing.covers(step, steps) ? tracing.step(trainer, progress) : trainer.step();
    metrics.recordStep(result);
    progress.showStep(result);
    requireFinite(result.loss, "loss", step);
    skipped += result.skipped;
    if (skipped == steps)
      throw RunError("the gradients overflowed in every step, so no weights were written; lower"
                     " 'train.loss_scale.initial', or train for longer");
    if (!result.skipped)
      requireFinite(result.gradNorm, "gradient's norm", step);
    if (step == steps || (evalEvery > 0 && step % evalEvery == 0))
      evaluate(step);
  }
}

void train(const Program &program, const Config &config, const fs::path &run, const fs::path &trace,
           std::FILE *console) {
  const Stopwatch stopwatch;
  const auto say = [console](const auto &...parts) {
    std::fputs(concat(parts..., "\n").c_str(), console);
    std::fflush(console);
  };

  // The device comes first: without one, nothing else is worth saying.
  Executor executor(program, config.flag("debug.separate_buffers"));
  checkRunSettings(config);
  if (!trace.empty() && config.integer("train.steps") == 0)
    throw InputError("--profile needs a step to time; raise 'train.steps'");
  if (!trace.empty())
    Profile::checkDestination(trace, run);
  const Corpus corpus = Corpus::load(config);
  if (holdsFinishedRun(run, config, corpus))
    return say(run, " already holds this run, finished; nothing to do",
               trace.empty() ? "" : ", and so nothing to profile");
  // An earlier attempt's choices are kept, so that this one repeats its bits.
  Tuning tuning;
  if (config.flag("cuda.tune")) {
    tuning = Tuning::load(run / runFiles::tuning);
    executor.device().tuning = &tuning;
  }
  if (config.flag("cuda.graphs"))
    executor.useRecordings(console);
  Trainer trainer(executor, config, corpus);
  const std::string banner = makeBanner(config, corpus, executor, trainer);

  const RunWriter writer(run, config, corpus);
  if (!tuning.choices.empty())
    tuning.save(run / runFiles::tuning);
  say(banner);
  if (!writer.renamed().empty())
    say(run, " held an unfinished run; starting again, and keeping ", join(writer.renamed(), ", "));
  if (config.has("debug.gradients")) {
    const fs::path file = config.text("debug.gradients");
    fs::create_directories(file.parent_path());
    trainer.saveFirstGradients(file);
    say("the first step's gradients are in ", file);
  }

  Metrics metrics(run / runFiles::metrics, executor);
  runSteps(trainer, config, metrics, {program, executor, trace}, console);
  writer.finish(executor);
  say("finished in ", formatDuration(stopwatch.seconds()), "; the weights are in ",
      run / runFiles::weights);
}

} // namespace gptc
