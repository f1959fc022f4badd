// Writes weights as transformers saves them: one safetensors file, or shards with an index.
#pragma once

#include "support/tensors/TensorFiles.h"

namespace gptc {

struct WeightsFormat {
  ElementType type;
  int64_t shardBytes; ///< A larger tensor gets a shard of its own.
};

/// Writes the tensors into `folder`. Throws
/// `InputError` for a value that the type cannot hold.
void exportWeights(const TensorFiles &weights, WeightsFormat format,
                   const std::filesystem::path &folder);

/// Likewise, writes all of `weights` into one file.
void exportFile(const TensorFiles &weights, ElementType type, const std::filesystem::path &file);

/// The names of the folder's files that are named as shards are.
std::vector<std::string> shardsIn(const std::filesystem::path &folder);

} // namespace gptc
