#include "runtime/train/PairScoring.h"

#include "support/base/Digest.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/config/AdapterFolder.h"
#include "support/system/Files.h"
#include "support/weights/SavedModel.h"

#include <nlohmann/json.hpp>

namespace gptc {

/// Whether the weights that a resumed run started from can still be read.
static bool hasStartingModel(const Config &config, const Checkpoint &checkpoint) {
  const auto isUnchanged = [&](TypedKey<std::string> key, const auto &fingerprintOf) {
    const auto started = checkpoint.fingerprints.find(key);
    return isPresent(config[key]) && started != checkpoint.fingerprints.end() &&
           fingerprintOf(config[key]) == started->second;
  };
  const auto ofAdapter = [](const std::filesystem::path &from) {
    return AdapterFolder(from).tensors().wholeFingerprint();
  };
  return (!loadsWeights(config) || isUnchanged(keys::model::from, SavedModel::fingerprintOf)) &&
         (!config.has(keys::lora::from) || isUnchanged(keys::lora::from, ofAdapter));
}

bool PairScoring::complete(std::FILE *console) {
  if (!executor.findState(strFormat("{}{}", states::batchPrefix, referencesInput)))
    return true;
  loadKept();
  const Stopwatch stopwatch;
  const size_t kept = trainer.references.byPair.size();
  try {
    trainer.addReferences(next.checkpoint ? next.checkpoint->position : Position(), [&] {
      if (std::exchange(scored, true))
        return;
      if (next.checkpoint)
        reloadStartingModel();
      printTo(console, "scoring the pairs with the starting model, which is their reference...\n");
      std::fflush(console);
    });
  } catch (const Stopped &) {
    return false;
  }
  if (scored) {
    printTo(console, "scored {} in {}\n",
            formatCount(static_cast<int64_t>(trainer.references.byPair.size() - kept), "pair"),
            formatDuration(stopwatch.seconds()));
    std::fflush(console);
  }
  return true;
}

void PairScoring::save() const {
  if (scored)
    trainer.references.save(file);
}

void PairScoring::loadKept() {
  trainer.references.load(executor.job(), file);
  if (next.checkpoint)
    return;
  // Without a checkpoint, nothing has compared this job with the one that left the file.
  const uint64_t origin =
      Digest().add(next.config.toJson()).add(printJson(next.fingerprints)).value();
  if (trainer.references.origin != origin)
    trainer.references = {origin, {}};
}

void PairScoring::reloadStartingModel() {
  if (!hasStartingModel(next.config, *next.checkpoint))
    throw InputError(strFormat("{} lacks some of the pairs, and '{}' or '{}' no longer has the "
                               "weights that the run started from, which are their reference; "
                               "restore those, or start a new run",
                               file, keys::model::from, keys::lora::from));
  trainer.start(StartingWeights::of(executor.manifest(), next.config));
}

} // namespace gptc
