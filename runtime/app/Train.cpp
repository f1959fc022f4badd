// A run's phases, in order: read the folder's history, load the inputs, initialise the state, print
// the banner, prepare the folder, run the steps, and save the weights.
#include "runtime/app/Train.h"

#include "runtime/app/Banner.h"
#include "runtime/job/StopSignals.h"
#include "runtime/train/Agreement.h"
#include "runtime/train/BestWeights.h"
#include "runtime/train/History.h"
#include "runtime/train/Loop.h"
#include "runtime/train/PairScoring.h"
#include "runtime/train/RunLock.h"
#include "runtime/train/RunWriter.h"
#include "runtime/train/TeacherWeights.h"
#include "runtime/train/Weights.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/run/Inputs.h"
#include "support/run/SourceFiles.h"
#include "support/system/Files.h"
#include "support/weights/RunFolder.h"
#include "support/weights/SavedModel.h"

#include <cmath>
#include <nlohmann/json.hpp>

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
  /// Loads the initial weights of a new run.
  RunBase start(Trainer &trainer) const;
  /// Takes the lock of a new run's folder.
  void claimFolder();
  void prepareFolder(const Corpus &corpus, const History::Continuation &next);
  /// Checks an output path. Returns nullopt on every rank but 0. Throws `InputError`.
  std::optional<Output> openOutput(const char *option, const fs::path &file,
                                   const char *kind) const;
  void saveFirstGradients(Trainer &trainer, const std::optional<Output> &output) const;

  void say(const std::string &line) const {
    std::fputs((line + "\n").c_str(), console);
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
    throw InputError(
        strFormat("--checkpoint {}: {} holds no run to resume; give --out the run's folder",
                  *request.checkpoint, run));
  const Corpus corpus = loadCorpus(history);
  requireSameTokens(config, corpus.tokenizer);
  History::Continuation next = history.continueWith(config, corpus, request.allowedChanges);
  for (const auto &[key, fingerprint] : next.fingerprints)
    requireSame(job, strFormat("the fingerprint of '{}'", key), fingerprint);
  config = next.config;
  if (next.stepsDone) {
    const int64_t steps = config[keys::train::steps];
    say(strFormat("{} already holds this run, {}; nothing to do{}{}", run,
                  *next.stepsDone == steps
                      ? strFormat("at step {} of {}", formatCount(steps), formatCount(steps))
                      : strFormat("at step {}, which is beyond the {} asked for",
                                  formatCount(*next.stepsDone), formatCount(steps, "step")),
                  request.trace.empty() ? "" : ", and so nothing to profile",
                  next.changes.empty() ? "" : "; to go on with the change, make the run longer"));
    return 0;
  }
  const bool saves = config[keys::checkpoint::enabled];
  if (!saves && history.exists())
    throw InputError(strFormat("{} holds saved weights, which would fall behind the run while "
                               "'checkpoint.enabled' is false; set it to true, or use a new folder",
                               run));
  if (!request.trace.empty() && config[keys::train::steps] == 0)
    throw InputError("--profile needs a step to time; raise 'train.steps'");
  const std::optional<Output> trace =
      request.trace.empty() ? std::nullopt : openOutput("--profile", request.trace, "trace");
  const bool debugs = config.has(keys::debug::gradients) && !next.checkpoint;
  const std::optional<Output> gradients =
      debugs ? openOutput("'debug.gradients'", config[keys::debug::gradients], "gradients")
             : std::nullopt;

  if (first)
    Tracker::requireClient(config);

  Stopper stopper(job, config, stopwatch);
  if (config[keys::cuda::graphs])
    executor.useRecordings(first ? console : stderr);
  // Wait for slow ranks at a barrier, which has no timeout, rather than in a collective, which has.
  job.barrier();
  Trainer trainer(executor, config, corpus, stopper, next.endSample);
  if (!next.checkpoint)
    next.base = start(trainer);
  PairScoring scoring(executor, trainer, next, run / runFiles::references);
  if (!scoring.complete(console)) {
    claimFolder();
    if (first) {
      prepareFolder(corpus, next);
      scoring.save();
    }
    job.barrier();
    say("stopped while the pairs were being scored; the same command goes on with them");
    return stoppedStatus;
  }
  Fingerprints fingerprints = next.fingerprints;
  double bestLoss = INFINITY;
  if (corpus.validation) {
    fingerprints[validationSamplesKey] =
        describeValidation(config, corpus, trainer, next.fingerprints);
    if (next.checkpoint)
      bestLoss = findBestLoss(job, trainer, run, next.base, fingerprints[validationSamplesKey]);
  }
  if (next.checkpoint)
    trainer.resume(*next.checkpoint, next.base);
  job.barrier();

  const SaveMode saveMode = SaveMode::choose(executor, config);
  std::optional<Banner> banner;
  if (first) {
    banner.emplace(config, corpus, executor, trainer);
    banner->add("saving", saveMode.description);
  }
  claimFolder();
  if (banner) {
    say(banner->toText());
    prepareFolder(corpus, next);
    scoring.save();
    writeFileAtomically(run / runFiles::banner, banner->toJson());
  }
  // From here on, the base's files need not stay open.
  const std::optional<Base> base = std::exchange(next.base, {}).record();
  job.barrier();
  if (debugs)
    saveFirstGradients(trainer, gradients);

  constexpr const char *nothingSaved = "; no weights were saved, as 'checkpoint.enabled' is false";
  CheckpointWriter checkpoints(executor, {run, *lock, config, corpus.tokenizer, fingerprints, base},
                               saveMode, bestLoss);
  // The loop's tracker may wait for the network, so it ends only after the weights are saved.
  Loop loop(executor, config, trainer, stopper, checkpoints, run, next.checkpoint.has_value(),
            !request.trace.empty(), trace, console);
  if (!loop.run()) {
    say(strFormat("stopped after {}{}", formatDuration(stopwatch.seconds()),
                  !saves               ? nothingSaved
                  : request.checkpoint ? "; the same command without --checkpoint resumes the run"
                                       : "; the same command resumes the run"));
    return stoppedStatus;
  }
  if (!saves) {
    say(strFormat("finished in {}{}", formatDuration(stopwatch.seconds()), nothingSaved));
    return 0;
  }
  TensorMetadata metadata = next.fingerprints;
  metadata[finishedStepKey] = std::to_string(trainer.position().steps);
  if (base)
    metadata[Base::metadataKey] = printJson(base->toJson());
  saveStates(executor, savedTensors(executor.manifest(), base),
             first ? std::optional(Output("the run's", run / runFiles::weights, "weights", false))
                   : std::nullopt,
             metadata);
  say(strFormat("finished in {}; the weights are in {}{}", formatDuration(stopwatch.seconds()),
                run / runFiles::weights,
                base && !base->path.empty() ? strFormat(", and need their base, {}", base->path)
                                            : ""));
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

void TrainingJob::claimFolder() {
  if (!lock && openFolder().exists())
    throw InputError(
        strFormat("{} has just been used by another job; start again to resume it", run));
}

Corpus TrainingJob::loadCorpus(const History &history) const {
  Corpus corpus = Corpus::load(config, run, history.tokenizer());
  requireSame(job, "the fingerprint of the data ('data.train', 'data.validation', 'data.test')",
              corpus.fingerprint());
  return corpus;
}

RunBase TrainingJob::start(Trainer &trainer) const {
  const StartingWeights weights = StartingWeights::of(executor.manifest(), config);
  trainer.start(weights);
  if (const std::string tensor = weights.findFrozenGrown(executor.manifest());
      first && !tensor.empty())
    say(strFormat("warning: '{}' has rows for new tokens, but is frozen, so they will not learn{}",
                  tensor,
                  config.has(keys::lora::rank) ? "; add it to 'lora.modules_to_save'" : ""));
  if (!config[keys::checkpoint::enabled])
    return {};
  RunBase base(executor.manifest(), config, weights, run);
  if (base.record())
    requireSame(job, "the fingerprint of the base model", base.record()->fingerprint);
  return base;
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
  if (!next.checkpoint && next.base.record() && next.base.record()->isCopy()) {
    next.base.writeCopy();
    say(strFormat("'model.from' is a run, whose weights may change, so {} keeps the frozen ones",
                  run / runFiles::base));
  }
  keepChatSettings(config, corpus.train.notes, run);
  if (const KernelChoices &choices = executor.trials().choices; !choices.byProblem.empty())
    choices.save(run / runFiles::choices);

  if (next.checkpoint)
    say(strFormat("resuming at step {}, from {}{}{}", formatCount(next.checkpoint->position.steps),
                  next.checkpoint->folder, renamed.empty() ? "" : ", and keeping ",
                  join(renamed, ", ")));
  else if (!renamed.empty())
    say(strFormat("{} held an unfinished run with no checkpoint; starting again, and keeping {}",
                  run, join(renamed, ", ")));
  for (const std::string &change : next.changes)
    say(strFormat("changed: {}", change));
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
        strFormat("{} {} is one of the run's own files; name another file", option, file));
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
    output->remove(); // An earlier run's file must not be mistaken for this run's gradients.
  }
  if (trainer.saveFirstGradients(output))
    say(strFormat("the first step's gradients are in {}", file));
  else
    say(strFormat("warning: the first step's gradients are not finite, so {} was not written",
                  file));
  job.barrier();
  trainer.start(StartingWeights::of(executor.manifest(), config));
  job.barrier();
}

} // namespace

int train(Executor &executor, const Config &config, TrainRequest request, std::FILE *console) {
  return TrainingJob(executor, config, std::move(request), console).train();
}

} // namespace gptc
