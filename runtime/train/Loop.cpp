// A step's metrics are recorded first, then its evaluation runs, then its checkpoint is saved. A
// job that resumes from that checkpoint keeps the records up to that step, and runs the step's
// evaluation if the records lack it.
#include "runtime/train/Loop.h"

#include "runtime/train/Profile.h"
#include "support/base/Format.h"

#include <cmath>

namespace gptc {

using enum Trainer::Split;

static void requireFinite(double value, const char *what, int64_t step) {
  if (!std::isfinite(value))
    throw RunError(strFormat("the {} is not finite ({:g}) at step {}; lower 'optimizer.lr', or "
                             "check the initial weights",
                             what, value, step));
}

static std::string describe(const Stopped &cause, const Job &job) {
  if (cause.signal == 0)
    return "'train.max_minutes' have passed";
  return job.size() > 1 ? strFormat("rank {} got a signal", cause.rank) : "got a signal";
}

Loop::Loop(Executor &executor, const Config &config, Trainer &trainer, Stopper &stopper,
           CheckpointWriter &checkpoints, const std::filesystem::path &run, bool resumed,
           bool profiles, std::optional<Output> trace, std::FILE *console)
    : executor(executor), trainer(trainer), stopper(stopper), checkpoints(checkpoints),
      steps(config[keys::train::steps]), evalEvery(config[keys::eval::every]),
      saveEvery(config[keys::checkpoint::every]), saves(config[keys::checkpoint::enabled]),
      profiles(profiles), trace(std::move(trace)),
      progress(console, steps, config[keys::log::every]) {
  if (resumed)
    savedStep = trainer.position().steps;
  if (executor.job().rank() == 0)
    metrics.emplace(run, savedStep, executor, config);
  checkpoints.beforeCommit = [this] { metrics->sync(); };
  checkpoints.afterCommit = [this](int64_t step, const auto &folder, double seconds) {
    progress.showText(step,
                      strFormat("saved {} in {}", folder.filename(), formatDuration(seconds)));
  };
}

bool Loop::run() {
  try {
    runToEnd();
    return true;
  } catch (const Stopped &cause) {
    progress.showText(trainer.position().steps, "stopping: " + describe(cause, executor.job()));
    save(Saving::LastCheckpoint);
    if (metrics)
      metrics->finish();
    return false;
  } catch (...) {
    // The save that is under way is of an earlier step, which did not fail. Other ranks may not
    // know of the failure, so they cannot be asked to finish it.
    if (executor.job().size() == 1)
      checkpoints.finish();
    checkpoints.awaitThread(); // It may yet call back into this loop.
    throw;
  }
}

bool Loop::isEvaluated(int64_t step) const {
  return step == 0 || step == steps || (evalEvery > 0 && step % evalEvery == 0);
}

void Loop::runToEnd() {
  MetricsSoFar kept = metrics ? metrics->kept() : MetricsSoFar();
  executor.job().broadcast(&kept, sizeof kept);
  const int64_t start = trainer.position().steps;
  // The first two steps warm the caches and the libraries.
  const int64_t profiled = profiles ? std::min(start + 3, steps) : 0;

  if (isEvaluated(start) && !kept.validated)
    save(Saving::NoCheckpoint, evaluate(Validation));
  for (int64_t step = start + 1; step <= steps; ++step) {
    report(step == profiled ? profiledStep() : trainer.step());
    checkpoints.poll();
    const std::optional<double> bestLoss = isEvaluated(step) ? evaluate(Validation) : std::nullopt;
    const bool due = (saveEvery > 0 && step % saveEvery == 0) || stopper.saveIsDue();
    save(step == steps ? Saving::LastCheckpoint
         : due         ? Saving::Checkpoint
                       : Saving::NoCheckpoint,
         bestLoss);
  }
  save(Saving::LastCheckpoint);
  if (start < steps || !kept.tested)
    evaluate(Test);
  if (metrics)
    metrics->finish();
}

StepResult Loop::profiledStep() {
  // Every rank profiles, which bypasses graphs: NCCL needs all ranks or none to replay a graph.
  Profile profile(executor.tables(), executor.device());
  const auto detach = [](Executor *profiled) { profiled->setProfile(nullptr); };
  const std::unique_ptr<Executor, decltype(detach)> attachment(&executor);
  executor.setProfile(&profile);
  const StepResult result = trainer.step();
  if (trace)
    progress.showText(result.step, "profiled\n" + profile.finish(*trace));
  return result;
}

void Loop::report(StepResult result) {
  // Every rank sees this, and rank 0 is about to end the job for it.
  if (!std::isfinite(result.loss) || (!result.skipped && !std::isfinite(result.gradNorm)))
    checkpoints.finish();
  lastStepSeconds = result.seconds;
  result.checkpointWaitSeconds = checkpoints.takeWaitSeconds();
  if (!metrics)
    return;
  metrics->recordStep(result);
  progress.showStep(result);
  requireFinite(result.loss, "loss", result.step);
  if (!result.skipped)
    requireFinite(result.gradNorm, "gradient's norm", result.step);
  else if (result.step == steps && trainer.position().updates == 0)
    throw RunError("the gradients overflowed in every step, so no final weights were written;"
                   " lower 'train.loss_scale.initial', or train for longer");
}

std::optional<double> Loop::evaluate(Trainer::Split split) {
  if (trainer.evaluationSamples(split) == 0)
    return std::nullopt;
  const int64_t step = trainer.position().steps;
  const Evaluation result = trainer.evaluate(split);
  const bool isBest = split == Validation && saves && checkpoints.takeIfBest(result.loss);
  // If this step's checkpoint exists already, a run that resumes from it will not repeat an
  // evaluation that is on record. The best weights must then be on disk before the record is.
  const bool savesFirst = isBest && savedStep == step;
  if (savesFirst)
    save(Saving::LastCheckpoint, result.loss);
  if (result.targets > 0 && !std::isfinite(result.loss))
    checkpoints.finish();
  if (metrics) {
    metrics->recordEvaluation(step, split, result.loss);
    progress.showEvaluation(step, split, result);
    if (result.targets > 0)
      requireFinite(result.loss, split == Test ? "test loss" : "validation loss", step);
  }
  return isBest && !savesFirst ? std::optional(result.loss) : std::nullopt;
}

void Loop::save(Saving saving, std::optional<double> bestLoss) {
  const int64_t step = trainer.position().steps;
  CheckpointWriter::Request request{trainer.position(), std::nullopt, bestLoss,
                                    saving == Saving::LastCheckpoint, lastStepSeconds};
  if (saves && saving != Saving::NoCheckpoint && std::exchange(savedStep, step) != step)
    request.lossScale = trainer.lossScaleState();
  if (request.lossScale || request.validationLoss)
    checkpoints.save(request);
  if (request.lossScale)
    stopper.noteSave();
  if (request.waits)
    checkpoints.finish();
}

} // namespace gptc
