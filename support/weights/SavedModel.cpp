// Tells the three kinds of folder apart, and chooses among a run's checkpoints.
#include "support/weights/SavedModel.h"

#include "support/base/Format.h"
#include "support/config/ModelFolder.h"
#include "support/weights/CheckpointStore.h"
#include "support/weights/RunFolder.h"

namespace gptc {

namespace fs = std::filesystem;
using Kind = CheckpointStore::Kind;

namespace {

SavedModel inCheckpoint(const fs::path &folder) {
  Checkpoint::open(folder).verify(Checkpoint::Part::Weights);
  return {folder, folder};
}

SavedModel inHuggingFaceFolder(const fs::path &folder) {
  if (!isPresent(folder / ModelFolder::configName) && !isPresent(folder / ModelFolder::graphName))
    throw InputError(strFormat("{} is not a run's folder, a checkpoint or a Hugging Face folder: "
                               "it has no {} or config.json",
                               folder, runFiles::config));
  return {folder, ModelFolder(folder).weights(), true};
}

SavedModel finalOf(const fs::path &run) {
  if (const std::optional<int64_t> step = finishedStep(run)) {
    const fs::path checkpoint = CheckpointStore(run).path(Kind::Step, *step);
    try {
      if (isPresent(checkpoint))
        return inCheckpoint(checkpoint);
    } catch (const InputError &error) {
      printTo(stderr, "warning: the last checkpoint is corrupt ({}); using {}\n", error.what(),
              runFiles::weights);
    }
  }
  const fs::path file = run / runFiles::weights;
  if (const std::optional<Seal> seal = Seal::of(file); seal && !seal->intact)
    throw InputError(strFormat("{}: its contents do not match its checksum, and no whole "
                               "checkpoint holds the same weights; restore it",
                               file));
  return {run, file};
}

SavedModel lastOf(const fs::path &run) {
  if (isPresent(run / runFiles::weights))
    return finalOf(run);
  const CheckpointStore store(run);
  const std::optional<Checkpoint> last =
      store.newestIntact(store.steps(Kind::Step), true,
                         [](const Checkpoint &each) { each.verify(Checkpoint::Part::Weights); });
  if (!last)
    throw InputError(
        strFormat("the weights are missing: {} has not finished, and has no checkpoint yet", run));
  return {last->folder, last->folder};
}

SavedModel chosenOf(const fs::path &run, const std::string &choice) {
  const CheckpointStore store(run);
  std::vector<std::string> choices{"last"};
  for (const Kind kind : {Kind::Step, Kind::Best}) {
    for (const int64_t step : store.steps(kind)) {
      if (choice == std::to_string(step) || (kind == Kind::Best && choice == "best"))
        return inCheckpoint(store.path(kind, step));
      choices.push_back(kind == Kind::Best ? strFormat("best ({})", step) : std::to_string(step));
    }
  }
  throw InputError(strFormat("{} has no checkpoint '{}'{}; --checkpoint can be {}", run, choice,
                             choice == "best" ? ", which needs validation data" : "",
                             join(choices, ", ")));
}

} // namespace

SavedModel SavedModel::find(const fs::path &source, const std::string &choice) {
  if (std::error_code error; !fs::is_directory(source, error))
    throw InputError(strFormat("{}{}; name the local folder of a run or of a Hugging Face model, "
                               "or a hub name such as org/name@main",
                               source, isPresent(source) ? " is not a folder" : " does not exist"));
  const bool isCheckpoint = isPresent(source / Checkpoint::indexName);
  if (!isCheckpoint && isPresent(source / runFiles::config))
    return choice == "last" ? lastOf(source) : chosenOf(source, choice);
  if (choice != "last")
    throw InputError(strFormat(
        "--checkpoint {} needs a run's folder, and {} is not one; leave it out", choice, source));
  return isCheckpoint ? inCheckpoint(source) : inHuggingFaceFolder(source);
}

SavedModel SavedModel::toStartFrom(const fs::path &source) {
  if (std::error_code error; fs::is_regular_file(source, error))
    return {source.parent_path(), source};
  return find(source);
}

std::string SavedModel::fingerprintOf(const fs::path &source) {
  const bool finished = isPresent(source / runFiles::config) && finishedStep(source);
  return (finished ? TensorFiles::single(source / runFiles::weights)
                   : toStartFrom(source).storedTensors())
      .fingerprint();
}

bool SavedModel::isFromRun() const { return isPresent(folder / runFiles::config); }

std::optional<VocabularyStamp> SavedModel::vocabulary() const {
  if (isHuggingFace)
    return std::nullopt;
  auto notes = weights == folder ? Checkpoint::open(folder).fingerprints
                                 : SafetensorsReader(weights).metadata();
  return VocabularyStamp::parse(notes[VocabularyStamp::runKey]);
}

std::optional<Base> SavedModel::base() const {
  if (isHuggingFace)
    return std::nullopt;
  if (weights == folder)
    return Checkpoint::open(folder).base;
  const TensorMetadata metadata = SafetensorsReader(weights).metadata();
  const auto record = metadata.find(Base::metadataKey);
  if (record == metadata.end())
    return std::nullopt;
  return Base::fromJson(parseJson(record->second, weights, JsonComments::Refused), weights);
}

FoundBase SavedModel::findBase() const {
  return gptc::findBase(base().value(), weights == folder ? folder / "../.." : folder, namedBase);
}

TensorFiles SavedModel::tensors() const {
  const std::optional<Base> record = base();
  return record ? record->merge(unmergedTensors()) : storedTensors();
}

TensorFiles SavedModel::unmergedTensors() const {
  const std::optional<Base> record = base();
  return record ? record->complete(storedTensors(), findBase().given) : storedTensors();
}

TensorFiles SavedModel::storedTensors() const {
  if (weights == folder)
    return Checkpoint::open(folder).tensors(Checkpoint::weights);
  return isHuggingFace ? ModelFolder(folder).tensors() : TensorFiles::single(weights);
}

bool loadsWeights(const Config &config) {
  if (!config.has(keys::model::from))
    return false;
  const fs::path from = config[keys::model::from];
  std::error_code error;
  return from.extension() != ".json" || fs::is_directory(from, error);
}

std::optional<TensorFiles> initialWeights(const Config &config) {
  if (!loadsWeights(config))
    return std::nullopt;
  return SavedModel::toStartFrom(config[keys::model::from]).tensors();
}

} // namespace gptc
