// Between a program's state and safetensors files, as the manifest maps them.
#pragma once

#include "runtime/train/TensorMatch.h"
#include "support/base/Random.h"
#include "support/weights/SavedModel.h"

#include <optional>

namespace gptc {

RandomKey randomKey(const Executor &executor, uint64_t seed, int64_t step, int64_t firstSample);

/// Sets every state as `Init` does, then takes the parameters from `weights`, if given.
void initializeState(Executor &executor, uint64_t seed, const std::optional<TensorFiles> &weights,
                     const Leeway &leeway = {});

/// The same for a model that is only to be used, once all ranks are seen to have the same one.
void loadSavedModel(Executor &executor, const SavedModel &model);

/// Reads this rank's elements of the tensors. Padding stays as it
/// is. Throws `InputError` for tensors that are missing, misshapen, unexpected or not finite.
void loadStates(Executor &executor, const std::vector<FileTensor> &tensors,
                const TensorFiles &files, const Leeway &leeway = {});

/// Every rank calls this, and rank 0, which alone has an `output`, writes one file, under the
/// parameters' names. Throws `RunError`, and writes nothing, if a value is not finite.
void saveStates(Executor &executor, const std::vector<FileTensor> &tensors,
                const std::optional<Output> &output, TensorMetadata metadata = {});

} // namespace gptc
