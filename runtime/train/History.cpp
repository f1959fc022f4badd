// Decides between a fresh start, resuming, nothing to do, and a refusal.
#include "runtime/train/History.h"

#include "runtime/train/Checkpoints.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"
#include "support/config/AdapterFolder.h"
#include "support/config/ModelKeys.h"
#include "support/weights/RunFolder.h"
#include "support/weights/SavedModel.h"

#include <algorithm>
#include <cmath>

namespace gptc {

namespace fs = std::filesystem;

namespace {

/// Whether `key` affects what a run learns. The other keys change only where, how fast or for how
/// long it trains.
bool affectsTraining(std::string_view key) {
  const std::string_view sections[] = {"model",
                                       "lora",
                                       "data",
                                       "optimizer",
                                       "dpo",
                                       "objective",
                                       "distill",
                                       keys::train::objective,
                                       keys::train::seqLen,
                                       keys::train::seed,
                                       keys::train::globalBatch,
                                       keys::train::freeze};
  return std::ranges::any_of(sections,
                             [key](std::string_view section) { return isWithin(key, section); });
}

/// Whether `key` decides which tensors a checkpoint holds, or what they are added to.
bool shapesCheckpoints(std::string_view key) {
  const KeyName fixed[]{keys::train::freeze,       keys::lora::rank,
                        keys::lora::targets,       keys::lora::modulesToSave,
                        keys::model::quantize,     keys::model::doubleQuantize,
                        keys::model::quantizeSkip, keys::optimizer::kind,
                        keys::optimizer::graph,    keys::train::objective};
  return std::ranges::any_of(fixed, [key](KeyName each) { return each == key; });
}

/// Converts a length in epochs or tokens to steps. The steps in `done` may have used another batch
/// size or sequence length.
void settleLength(Config &config, const Position &done, int64_t samplesPerEpoch) {
  const int64_t batch = config[keys::train::globalBatch];
  KeyName key = keys::train::tokens;
  if (config.has(keys::train::epochs))
    key = keys::train::epochs;
  if (!config.has(key))
    return;
  const double samples =
      config.has(keys::train::epochs)
          ? std::round(config[keys::train::epochs] * static_cast<double>(samplesPerEpoch)) -
                static_cast<double>(done.samples)
          : static_cast<double>(config[keys::train::tokens] - done.tokens) /
                static_cast<double>(config[keys::train::seqLen]);
  const double steps = static_cast<double>(done.steps) + std::ceil(samples / batch);
  if (const double most = findKey(keys::train::steps)->type.most; steps > most)
    throw InputError(
        strFormat("'{}' comes to more than {}; lower it, or raise 'train.global_batch'", key,
                  formatCount(most, "step")));
  config.unset(key);
  config.set(keys::train::steps, static_cast<int64_t>(std::max(steps, 0.0)));
}

constexpr const char *wholeSuffix = ".whole", *endSampleKey = "end_sample";

/// Whether the contents of `key` match; both maps must have the key. Also compares the fingerprints
/// of the whole contents, where they are comparable, since sampled fingerprints can miss a change.
bool sameContents(const Fingerprints &one, const Fingerprints &other, const std::string &key) {
  const auto sizesOf = [](const std::string &whole) { return whole.substr(0, whole.find('-')); };
  const auto first = one.find(key + wholeSuffix), second = other.find(key + wholeSuffix);
  return one.at(key) == other.at(key) &&
         (first == one.end() || second == other.end() || first->second == second->second ||
          sizesOf(first->second) != sizesOf(second->second));
}

Fingerprints fingerprintsOf(const Corpus &corpus) {
  Fingerprints fingerprints;
  const auto add = [&](const std::string &key, const Dataset &dataset) {
    fingerprints[key] = dataset.fingerprint();
    fingerprints[key + wholeSuffix] = dataset.wholeFingerprint();
  };
  add(keys::data::train, corpus.train);
  if (corpus.validation)
    add(keys::data::validation, *corpus.validation);
  if (corpus.test)
    add(keys::data::test, *corpus.test);
  if (corpus.tokenizer)
    fingerprints[keys::data::tokenizer] = strFormat("{:x}", corpus.tokenizer->fingerprint());
  if (corpus.stamp)
    fingerprints[VocabularyStamp::runKey] = corpus.stamp->print();
  return fingerprints;
}

} // namespace

void checkAllowedChanges(std::span<const std::string> keys) {
  std::vector<std::string> compared;
  for (const Key &key : configKeys())
    if (affectsTraining(key.name))
      compared.emplace_back(key.name);
  for (const std::string &key : keys)
    if (!findKey(key) && std::ranges::none_of(compared, [&](const std::string &each) {
          return isWithin(each, key);
        }))
      throw InputError(
          strFormat("--allow-change: unknown key '{}'{}", key, didYouMean(key, compared)));
}

History::History(Job &job, const fs::path &run, std::optional<int64_t> chosenStep)
    : run(run), checkpoint(findCheckpoint(job, run, chosenStep)) {
  if (checkpoint) {
    config = loadRunConfig(checkpoint->folder);
    finishedSteps = chosenStep ? std::nullopt : finishedStep(run);
    fingerprints = checkpoint->fingerprints;
  } else if (isPresent(run / runFiles::weights)) {
    config = loadRunConfig(run);
    finishedSteps = config->has(keys::train::steps) ? (*config)[keys::train::steps] : 0;
    fingerprints = SafetensorsReader(run / runFiles::weights).metadata();
  }
}

std::optional<Tokenizer> History::tokenizer() const {
  return checkpoint ? Tokenizer::findIn(checkpoint->folder) : std::nullopt;
}

std::string History::startFingerprint(const Config &wanted) const {
  // `findBase` compares every value of a base, wherever and however it is stored now.
  if (checkpoint && checkpoint->base && !checkpoint->base->path.empty() &&
      !checkpoint->base->isCopy() && fingerprints.contains(keys::model::from))
    return fingerprints.at(keys::model::from);
  // The initial weights matter only if they have been replaced by others. Keep the recorded
  // fingerprint if they are gone, or if they are a run, which may have trained further since.
  const fs::path from = wanted[keys::model::from];
  const bool known = config && fingerprints.contains(keys::model::from) &&
                     config->is(keys::model::from, from.native());
  if (known && isPresent(from / runFiles::config))
    return fingerprints.at(keys::model::from);
  try {
    return loadsWeights(wanted) ? SavedModel::fingerprintOf(from) : "random";
  } catch (const InputError &) {
    if (!known)
      throw;
    return fingerprints.at(keys::model::from);
  }
}

std::string History::adapterFingerprint(const Config &wanted) const {
  const std::string from = wanted[keys::lora::from];
  return config && fingerprints.contains(keys::lora::from) && config->is(keys::lora::from, from)
             ? fingerprints.at(keys::lora::from)
             : AdapterFolder(from).tensors().wholeFingerprint();
}

std::vector<History::Change> History::changesTo(const Config &wanted,
                                                const Fingerprints &found) const {
  const auto compared = [&](const std::string &key) {
    return found.contains(key) && fingerprints.contains(key);
  };
  std::vector<Change> changes;
  for (const auto &[key, compileTime, here, there] : wanted.differences(*config)) {
    // Ignore a file that has only moved. Also ignore a key whose default derives from another key,
    // since it only repeats that key's change.
    std::string contents = key;
    if (key == keys::data::chatTemplate) // A template shows only in the tokens that it makes.
      contents = std::string_view(keys::data::train);
    const bool moved = compared(contents) && sameContents(found, fingerprints, contents) &&
                       wanted.has(key) && config->has(key);
    if (affectsTraining(key) && !moved &&
        !(key != keys::optimizer::decaySteps && wanted.isImplied(key) && config->isImplied(key)))
      changes.push_back({key, strFormat("'{}' was {} and is now {}", key, there, here)});
  }
  const auto changed = [&](std::string_view key) {
    return std::ranges::find(changes, key, &Change::key) != changes.end();
  };
  const auto compareContents = [&](KeyName key, bool explained) {
    if (!explained && !changed(key) && wanted.has(key) && compared(key) &&
        !sameContents(found, fingerprints, key))
      changes.push_back({key, strFormat("the contents of '{}' have changed", key)});
  };
  compareContents(keys::model::from, false);
  compareContents(keys::distill::teacher, false);
  compareContents(keys::data::tokenizer, false);
  const bool retokenized =
      std::ranges::any_of(KeyNames{keys::data::tokenizer, keys::data::format, keys::data::field,
                                   keys::data::appendEos, keys::data::chatTemplate,
                                   keys::data::trainOn, keys::data::pack, keys::data::tooLong},
                          changed) ||
      (!wanted.is(keys::data::format, "text") && changed(keys::train::seqLen));
  compareContents(keys::data::train,
                  retokenized || changed(keys::data::split) ||
                      wanted.has(keys::data::validation) != config->has(keys::data::validation));
  compareContents(keys::data::validation, retokenized);
  compareContents(keys::data::test, retokenized);
  return changes;
}

History::Continuation History::continueWith(const Config &wanted, const Corpus &corpus,
                                            std::span<const std::string> allowed) const {
  const auto isAllowed = [&](std::string_view key) {
    return std::ranges::any_of(allowed,
                               [&](const std::string &each) { return isWithin(key, each); });
  };
  Fingerprints found = fingerprintsOf(corpus);
  if (wanted.has(keys::model::from))
    found[keys::model::from] = startFingerprint(wanted);
  if (wanted.has(keys::lora::from))
    found[keys::lora::from] = adapterFingerprint(wanted);
  if (wanted.has(keys::distill::teacher))
    found[keys::distill::teacher] = SavedModel::fingerprintOf(wanted[keys::distill::teacher]);

  Continuation next{wanted, found, checkpoint, {}, {}};
  Position done;
  if (checkpoint) {
    Position &position = next.checkpoint->position;
    const bool sameData = fingerprints.contains(keys::data::train) &&
                          sameContents(found, fingerprints, keys::data::train);
    // A sample of text is a window, but one of conversations has whole records at any length.
    const double stretch = corpus.train.isChat()
                               ? 1
                               : static_cast<double>((*config)[keys::train::seqLen]) /
                                     static_cast<double>(wanted[keys::train::seqLen]);
    position.samples = sameData ? std::llround(position.samples * stretch) : 0;
    done = position;
    if (!sameData)
      next.changes.emplace_back("the training tokens, so their samples start from the beginning");
  }
  const int64_t samplesPerEpoch = corpus.train.sampleCount(wanted[keys::train::seqLen]);
  settleLength(next.config, done, samplesPerEpoch);
  // A run's own configuration has its length only in steps, so its checkpoints keep the end too.
  if (corpus.train.isChat() && wanted.has(keys::train::epochs))
    next.endSample =
        std::llround(wanted[keys::train::epochs] * static_cast<double>(samplesPerEpoch));
  else if (done.samples > 0 && fingerprints.contains(endSampleKey) &&
           next.config[keys::train::steps] == (*config)[keys::train::steps])
    next.endSample = std::stoll(fingerprints.at(endSampleKey));
  if (next.endSample != INT64_MAX)
    next.fingerprints[endSampleKey] = std::to_string(next.endSample);
  if (!config)
    return next;

  // Unless `optimizer.decay_steps` is set, it follows the run's length. If the length is unchanged,
  // keep the earlier value.
  const bool follows = next.config.isImplied(keys::optimizer::decaySteps);
  if (follows && !config->isImplied(keys::optimizer::decaySteps) &&
      !isAllowed(keys::optimizer::decaySteps) &&
      next.config[keys::train::steps] == (*config)[keys::train::steps])
    next.config.set(keys::optimizer::decaySteps, (*config)[keys::optimizer::decaySteps]);

  std::vector<std::string> refused, options;
  for (const Change &change : changesTo(next.config, found)) {
    // A newly unfrozen parameter has no saved optimizer slots, and Adam's step count would be wrong
    // for it.
    if (shapesCheckpoints(change.key) && checkpoint)
      throw InputError(strFormat("{} holds a different run: {}; give --out another folder, and set "
                                 "'model.from' to this one",
                                 run, change.description));
    const bool accepted =
        isAllowed(change.key) || (change.key == keys::optimizer::decaySteps && follows);
    const bool idle = change.key == keys::optimizer::decaySteps && follows &&
                      !isAllowed(keys::optimizer::decaySteps) &&
                      (done.steps >= next.config[keys::train::steps] || !checkpoint ||
                       next.config.is(keys::optimizer::schedule, "constant"));
    if (!idle)
      (accepted ? next.changes : refused).push_back(change.description);
    if (!accepted)
      options.push_back("--allow-change " + change.key);
  }
  if (!refused.empty())
    throw InputError(strFormat(
        "{} holds a different run: {}; give --out another folder{}", run, join(refused, ", "),
        checkpoint ? ", or to go on with the change add " + join(options, " ") : ""));

  if (checkpoint && checkpoint->base)
    next.base = RunBase(*checkpoint->base, *config, wanted, run);

  const int64_t steps = next.config[keys::train::steps];
  if (finishedSteps >= steps)
    next.stepsDone = finishedSteps;
  else if (done.steps > steps)
    next.stepsDone = done.steps;
  else if (!checkpoint)
    throw InputError(strFormat("{} has finished, and has no checkpoint to go on from; give --out "
                               "another folder, and set 'model.from' to this one",
                               run));
  return next;
}

} // namespace gptc
