// Reads what a run's folder already holds, and decides how a new job continues from it.
#pragma once

#include "runtime/job/Job.h"
#include "runtime/train/RunBase.h"
#include "support/data/Corpus.h"
#include "support/weights/Checkpoint.h"

namespace gptc {

class History {
public:
  /// The history of a folder that holds no run.
  History() = default;
  /// Every rank calls this, with the run's lock held. Changes nothing. Throws `InputError`.
  History(Job &job, const std::filesystem::path &run, std::optional<int64_t> chosenStep);

  /// Returns the tokenizer that the checkpoint was trained with. Throws `InputError`.
  std::optional<Tokenizer> tokenizer() const;
  /// Whether there is anything that starting from the beginning would lose.
  bool exists() const { return config.has_value(); }

  struct Continuation {
    Config config; ///< With the run's length converted to steps.
    Fingerprints fingerprints;
    std::optional<Checkpoint> checkpoint; ///< The checkpoint and position to resume from.
    std::vector<std::string> changes;     ///< Descriptions of the allowed changes.
    std::optional<int64_t> stepsDone;     ///< Set if nothing is left to do.
    /// Where the last epoch of conversations ends. The rest of its step is padding.
    int64_t endSample = INT64_MAX;
    RunBase base = {}; ///< That of the checkpoint.
  };
  /// Throws `InputError` for a change to the training that `allowed` does not name, and if the
  /// checkpoint's base model is missing or changed.
  Continuation continueWith(const Config &wanted, const Corpus &corpus,
                            std::span<const std::string> allowed) const;

private:
  struct Change {
    std::string key, description;
  };
  /// Returns the fingerprint of the initial weights, which `model.from` names.
  std::string startFingerprint(const Config &wanted) const;
  std::string adapterFingerprint(const Config &wanted) const;
  std::vector<Change> changesTo(const Config &wanted, const Fingerprints &found) const;

  std::filesystem::path run;
  std::optional<Checkpoint> checkpoint;
  std::optional<int64_t> finishedSteps;
  /// The configuration of the checkpoint, or else of the final weights.
  std::optional<Config> config;
  Fingerprints fingerprints;
};

/// Throws `InputError` unless each of `keys` is a known key, or a section that contains keys that
/// resuming compares.
void checkAllowedChanges(std::span<const std::string> keys);

} // namespace gptc
