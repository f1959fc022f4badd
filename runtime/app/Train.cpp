// The order of a run: history, inputs, state, folder, banner, steps, weights.
#include "runtime/app/Train.h"

#include "runtime/app/Banner.h"
#include "runtime/job/StopSignals.h"
#include "runtime/train/Agreement.h"
#include "runtime/train/BestWeights.h"
#include "runtime/train/History.h"
#include "runtime/train/Loop.h"
#include "runtime/train/RunLock.h"
#include "runtime/train/RunWriter.h"
#include "runtime/train/Weights.h"
#include "support/base/Format.h"
#include "support/run/Inputs.h"
#include "support/run/SourceFiles.h"
#include "support/system/Files.h"
#include "support/weights/RunFolder.h"
#include "support/weights/SavedModel.h"

namespace gptc {

namespace fs = std::filesystem;

namespace {

class TrainingJob {
public:
  TrainingJob(Executor &executor, const Config &config, TrainRequest request, std::FILE *console)
      : executor(executor), job(executor.job()), first(job.rank() == 0), config(config),
        request(std::move(request)), console(console),
        run(job.size() > 1 ? fs::path(broadcastList(job, fs::absolute(this->request.run).string()))
                           : this->request.run) {}

  int train();

private:
  /// Takes the lock, and reads what the folder holds.
  History openFolder();
  bool holdsRun() const;
  Corpus loadCorpus(const History &history) const;
  void prepareFolder(const Corpus &corpus, const History::Continuation &next);
  /// None but on rank 0. Throws `InputError`.
  std::optional<Output> openOutput(const char *option, const fs::path &file,
                                   const char *kind) const;
  void saveFirstGradients(Trainer &trainer, const std::optional<Output> &output) const;

  void say(const auto &...parts) const {
    std::fputs(concat(parts..., "\n").c_str(), console);
    std::fflush(console);
  }

  const Stopwatch stopwatch;
  Executor &executor;
  Job &job;
  const bool first;
  Config config;
  const TrainRequest request;
  std::FILE *console;
  const fs::path run;
  std::optional<RunLock> lock;
};

int TrainingJob::train() {
  checkRunSettings(config);
  const History history = holdsRun() ? openFolder() : History();
  if (request.checkpoint && !history.exists())
    throw InputError(concat("--checkpoint ", *request.checkpoint, ": ", run,
                            " holds no run to resume; give --out the run's folder"));
  const Corpus corpus = loadCorpus(history);
  const History::Continuation next = history.continueWith(
      config, fingerprintsOf(corpus), corpus.train.sampleCount(executor.manifest().sequence),
      request.allowedChanges);
  for (const auto &[key, fingerprint] : next.fingerprints)
    requireSame(job, concat("the fingerprint of '", key, "'"), fingerprint);
  config = next.config;
  if (next.stepsDone) {
    const int64_t steps = config[keys::train::steps];
    say(run, " already holds this run, ",
        *next.stepsDone == steps
            ? concat("at step ", formatCount(steps), " of ", formatCount(steps))
            : concat("at step ", formatCount(*next.stepsDone), ", which is beyond the ",
                     formatCount(steps, "step"), " asked for"),
        "; nothing to do", request.trace.empty() ? "" : ", and so nothing to profile",
        next.changes.empty() ? "" : "; to go on with the change, make the run longer");
    return 0;
  }
  const bool saves = config[keys::checkpoint::enabled];
  if (!saves && history.exists())
    throw InputError(concat(run, " holds saved weights, which would fall behind the run while",
                            " 'checkpoint.enabled' is false; set it to true, or use a new folder"));
  if (!request.trace.empty() && config[keys::train::steps] == 0)
    throw InputError("--profile needs a step to time; raise 'train.steps'");
  const std::optional<Output> trace =
      request.trace.empty() ? std::nullopt : openOutput("--profile", request.trace, "trace");
  const bool debugs = config.has(keys::debug::gradients) && !next.checkpoint;
  const std::optional<Output> gradients =
      debugs ? openOutput("'debug.gradients'", config[keys::debug::gradients], "gradients")
             : std::nullopt;

  Stopper stopper(job, config, stopwatch);
  if (config[keys::cuda::graphs])
    executor.useRecordings(first ? console : stderr);
  // Ranks wait for a slow one at barriers, where unlike in a collective there is no time limit.
  job.barrier();
  Trainer trainer(executor, config, corpus, stopper);
  Fingerprints fingerprints = next.fingerprints;
  double bestLoss = INFINITY;
  if (corpus.validation) {
    fingerprints[validationSamplesKey] = describeValidation(config, corpus, trainer);
    if (next.checkpoint)
      bestLoss = findBestLoss(job, trainer, run, fingerprints[validationSamplesKey]);
  }
  if (next.checkpoint)
    trainer.resume(*next.checkpoint);
  else
    trainer.start(initialWeights(config));
  job.barrier();

  const std::string banner = first ? makeBanner(config, corpus, executor, trainer) : "";
  if (!lock && openFolder().exists())
    throw InputError(concat(run, " has just been used by another job; start again to resume it"));
  say(banner);
  if (first)
    prepareFolder(corpus, next);
  job.barrier();
  if (debugs)
    saveFirstGradients(trainer, gradients);

  constexpr const char *nothingSaved = "; no weights were saved, as 'checkpoint.enabled' is false";
  CheckpointWriter checkpoints(executor, run, *lock, config, corpus.tokenizer, fingerprints,
                               bestLoss);
  if (!Loop(executor, config, trainer, stopper, checkpoints, run, next.checkpoint.has_value(),
            !request.trace.empty(), trace, console)
           .run()) {
    say("stopped after ", formatDuration(stopwatch.seconds()),
        !saves               ? nothingSaved
        : request.checkpoint ? "; the same command without --checkpoint resumes the run"
                             : "; the same command resumes the run");
    return stoppedStatus;
  }
  if (!saves) {
    say("finished in ", formatDuration(stopwatch.seconds()), nothingSaved);
    return 0;
  }
  TensorMetadata metadata = next.fingerprints;
  metadata[finishedStepKey] = concat(trainer.position().steps);
  saveStates(executor, weightTensors(executor.manifest()),
             first ? std::optional(Output("the run's", run / runFiles::weights, "weights", false))
                   : std::nullopt,
             metadata);
  say("finished in ", formatDuration(stopwatch.seconds()), "; the weights are in ",
      run / runFiles::weights);
  return 0;
}

bool TrainingJob::holdsRun() const {
  bool used = first && holdsOwnRun(run);
  job.broadcast(&used, sizeof used);
  return used;
}

History TrainingJob::openFolder() {
  lock.emplace(job, run, config[keys::parallel::timeoutSeconds]);
  return {job, run, request.checkpoint};
}

Corpus TrainingJob::loadCorpus(const History &history) const {
  Corpus corpus = Corpus::load(config, run, history.tokenizer());
  requireSame(job, "the fingerprint of the data ('data.train', 'data.validation', 'data.test')",
              corpus.fingerprint());
  return corpus;
}

void TrainingJob::prepareFolder(const Corpus &corpus, const History::Continuation &next) {
  const std::vector<std::string> renamed =
      next.checkpoint ? prepareResumedRun(run, *next.checkpoint, request.checkpoint.has_value())
                      : prepareFreshRun(run);
  describeRun(run, config, corpus.tokenizer);
  if (const std::string &plan = executor.manifest().plan; !plan.empty())
    writeFileAtomically(run / runFiles::plan, plan);
  if (next.checkpoint)
    copySourceFiles(next.checkpoint->folder, run);
  else
    keepSourceFiles(config, corpus.tokenizer, run);
  if (const KernelChoices &choices = executor.trials().choices; !choices.byProblem.empty())
    choices.save(run / runFiles::choices);

  if (next.checkpoint)
    say("resuming at step ", formatCount(next.checkpoint->position.steps), ", from ",
        next.checkpoint->folder, renamed.empty() ? "" : ", and keeping ", join(renamed, ", "));
  else if (!renamed.empty())
    say(run, " held an unfinished run with no checkpoint; starting again, and keeping ",
        join(renamed, ", "));
  for (const std::string &change : next.changes)
    say("changed: ", change);
}

std::optional<Output> TrainingJob::openOutput(const char *option, const fs::path &file,
                                              const char *kind) const {
  if (!first)
    return std::nullopt;
  std::error_code error;
  const bool inRun = fs::weakly_canonical(fs::absolute(file).parent_path() / "", error) ==
                     fs::weakly_canonical(fs::absolute(run) / "", error);
  if (inRun && isRunFile(file.filename()))
    throw InputError(
        concat(option, " ", file, " is one of the run's own files; name another file"));
  protectInputs(Output(option, file, kind, true), config);
  Output output(option, file, kind, request.force);
  if (!inRun && file == request.trace)
    output.requireFolder();
  return output;
}

void TrainingJob::saveFirstGradients(Trainer &trainer, const std::optional<Output> &output) const {
  const fs::path file = config[keys::debug::gradients];
  if (output) {
    makeFolder(file.parent_path());
    output->remove(); // An earlier run's must not be taken for these.
  }
  if (trainer.saveFirstGradients(output))
    say("the first step's gradients are in ", file);
  else
    say("warning: the first step's gradients are not finite, so ", file, " was not written");
  job.barrier();
  trainer.start(initialWeights(config));
  job.barrier();
}

} // namespace

int train(Executor &executor, const Config &config, TrainRequest request, std::FILE *console) {
  return TrainingJob(executor, config, std::move(request), console).train();
}

} // namespace gptc
