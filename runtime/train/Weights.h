// Between a program's state and safetensors files, as the manifest maps them.
#pragma once

#include "runtime/train/Executor.h"
#include "support/Random.h"
#include "support/Safetensors.h"

#include <optional>

namespace gptc {

RandomKey randomKey(const Executor &executor, uint64_t seed, int64_t step, int64_t firstSample);

/// Sets every state as `Init` does, then takes the parameters from `weights`, if given. Throws
/// `InputError` for tensors that are missing, misshapen, unexpected or not finite.
void initializeState(Executor &executor, uint64_t seed,
                     const std::optional<std::filesystem::path> &weights);

/// Every rank calls this, and rank 0 writes. Throws `RunError`, and writes nothing, if a weight is
/// not finite.
void saveWeights(Executor &executor, const std::filesystem::path &path, TensorMetadata metadata);

/// The same for each parameter's first moment, under the parameter's names.
void saveFirstMoments(Executor &executor, const std::filesystem::path &path);

} // namespace gptc
