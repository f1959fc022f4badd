// A run's hold on its base model, from which its checkpoints take the tensors that they leave out.
#pragma once

#include "runtime/train/StartingWeights.h"
#include "support/weights/Checkpoint.h"

namespace gptc {

/// Failures throw `InputError`.
class RunBase {
public:
  /// For a run that saves all its weights.
  RunBase() = default;
  /// For a new run in the folder `run`. Reads the whole base, for its fingerprint.
  RunBase(const Manifest &manifest, const Config &config, const StartingWeights &weights,
          const std::filesystem::path &run);
  /// For a run that was `saved` with the configuration `before`, and resumes with `config`.
  RunBase(const Base &saved, const Config &before, const Config &config,
          const std::filesystem::path &run);

  const std::optional<Base> &record() const { return base; }
  /// The weights of a checkpoint of this run, with those that the base gives.
  TensorFiles weightsOf(const Checkpoint &checkpoint) const;
  /// Writes the copy that the record of a new run names. Throws `RunError`.
  void writeCopy() const;

private:
  std::optional<Base> base;
  TensorFiles given;
};

/// The weights that a checkpoint or the final file holds.
std::vector<FileTensor> savedTensors(const Manifest &manifest, const std::optional<Base> &base);

} // namespace gptc
