// Copies between a program's state and safetensors files, as the manifest maps them.
#pragma once

#include "runtime/train/TensorMatch.h"
#include "support/base/Random.h"
#include "support/config/Config.h"
#include "support/weights/SavedModel.h"

#include <optional>

namespace gptc {

RandomKey randomKey(const Executor &executor, uint64_t seed, int64_t step, int64_t firstSample);

/// Sets every state as `Init` does, then takes the parameters from `weights`, if given.
void initializeState(Executor &executor, uint64_t seed, const std::optional<TensorFiles> &weights,
                     const LoadOptions &loadOptions = {});

/// Initialises the state from a saved model, for sampling or evaluation. First checks that all
/// ranks have the same weights.
void loadSavedModel(Executor &executor, const Config &config, const SavedModel &model);

/// Loads this rank's elements of the tensors, and leaves padding unchanged. Throws `InputError` for
/// tensors that are missing, misshapen, unexpected or not finite.
void loadStates(Executor &executor, const std::vector<FileTensor> &tensors,
                const TensorFiles &files, const LoadOptions &loadOptions = {});

/// Gathers the tensors on rank 0, which writes them to one file under the parameters' names. Every
/// rank calls this, but only rank 0 passes an `output`. Throws `RunError`, and writes nothing, if a
/// value is not finite.
void saveStates(Executor &executor, const std::vector<FileTensor> &tensors,
                const std::optional<Output> &output, TensorMetadata metadata = {});

} // namespace gptc
