// Between a program's state and safetensors files, as the manifest maps them.
#pragma once

#include "runtime/train/Executor.h"
#include "support/Safetensors.h"

#include <optional>

namespace gptc {

/// Sets every state as `Init` does, then takes the parameters from `weights`, if given. Throws
/// `InputError` for tensors that are missing, misshapen, unexpected or not finite.
void initializeState(Executor &executor, uint64_t seed,
                     const std::optional<std::filesystem::path> &weights);

/// Throws `RunError`, and writes nothing, if a weight is not finite.
void saveWeights(Executor &executor, const std::filesystem::path &path, TensorMetadata metadata);

/// Writes each parameter's gradient as the parameter itself would be written.
void saveGradients(Executor &executor, const std::filesystem::path &path, double lossScale);

} // namespace gptc
