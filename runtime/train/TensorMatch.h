// Pairs a program's tensors with those of weights files.
#pragma once

#include "runtime/train/Pieces.h"

namespace gptc {

/// How a run's first weights may differ from its model.
struct Leeway {
  std::vector<std::string> newParameters; ///< Globs of those that the files may lack.
  /// If it is not 0, a tensor with this many rows is a vocabulary's, of which files may have fewer.
  int64_t grownVocabulary = 0;
  bool keepsHead = false; ///< A head that is not the embedding must not be passed over.
};

/// From each external's name to the files' name for it. Throws `InputError` unless the two agree.
std::map<std::string, std::string> matchTensors(const Manifest &manifest,
                                                std::span<const FileTensor> wanted,
                                                const TensorFiles &files, const Leeway &leeway);

} // namespace gptc
