#include "support/weights/FindBase.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Hub.h"
#include "support/weights/RunFolder.h"
#include "support/weights/SavedModel.h"

#include <set>

namespace gptc {

namespace fs = std::filesystem;

/// Throws `InputError` unless `place` holds the base.
static FoundBase openBase(const Base &base, const fs::path &place) {
  const TensorFiles weights = SavedModel::toStartFrom(place).storedTensors();
  const std::map<std::string, std::string> sources = base.sources();
  for (const auto &[name, source] : sources)
    if (!weights.shapes().contains(source))
      throw InputError(strFormat("{} lacks its tensor '{}'", place, source));
  FoundBase found{place, weights.select(sources)};
  if (found.given.wholeFingerprint() != base.fingerprint)
    throw InputError(
        strFormat("the weights in {} differ from those that it was trained on", place));
  return found;
}

static std::vector<fs::path> usualPlaces(const Base &base, const fs::path &run) {
  std::error_code ignored;
  std::vector<fs::path> places{base.path, fs::weakly_canonical(run / base.relativePath, ignored)};
  if (base.isCopy()) // A duplicate of a run must not come to depend on the original.
    std::ranges::reverse(places);
  // The best weights may date from before the run was resumed with its base in a new place.
  try {
    if (const Config config = loadRunConfig(run); config.has(keys::model::from) && !base.isCopy())
      places.emplace_back(config[keys::model::from]);
  } catch (const InputError &) { // NOLINT(bugprone-empty-catch): a checkpoint may be on its own.
  }
  std::erase_if(places, [](const fs::path &place) { return !isPresent(place); });
  return places;
}

FoundBase findBase(const Base &base, const fs::path &run, const fs::path &named) {
  if (base.path.empty())
    return {};
  std::vector<std::string> faults;
  std::set<FileId> tried;
  for (const fs::path &place : named.empty() ? usualPlaces(base, run) : std::vector{named}) {
    try {
      if (tried.insert(FileId::of(place)).second)
        return openBase(base, place);
    } catch (const InputError &error) {
      faults.emplace_back(error.what());
    }
  }
  if (faults.empty())
    faults.emplace_back("it is missing");
  if (named.empty() && !base.hubName.empty()) {
    try {
      return openBase(base, downloadFromHub(base.hubName, HubFiles::WithWeights).folder);
    } catch (const InputError &error) {
      faults.push_back(strFormat("the hub did not give it again ({})", error.what()));
    }
  }
  throw InputError(strFormat(
      "the run saved only what it trained, and needs its base model, which was {}, but {}; put "
      "the base back, or name its new place with {}--base for eval, sample, chat and export",
      base.path, join(faults, ", and "), base.isCopy() ? "" : "'model.from' to resume, or with "));
}

} // namespace gptc
