// Pairs a program's tensors with those of weights files.
#pragma once

#include "runtime/train/FileTensor.h"

namespace gptc {

/// How a run's initial weights may differ from its model.
struct LoadOptions {
  std::vector<std::string> newParameters; ///< Globs of parameters that the files may lack.
  /// If not 0, a tensor with this many rows is taken to have one row per token, and the files may
  /// hold fewer rows of it.
  int64_t grownVocabulary = 0;
  /// Refuse to drop an output head in the files that differs from the embedding.
  bool keepsHead = false;
  /// What to do about weights that do not fit, if not to change the model.
  const char *advice = nullptr;
  /// The manifest that the tensors are of, if it is not the program's.
  const Manifest *manifest = nullptr;
};

/// A tensor's name as files may also spell it.
std::string withoutPrefix(const std::string &name, const Manifest &manifest);

/// Maps each external tensor's name to its name in the files. Throws `InputError` unless the files
/// match the wanted tensors.
std::map<std::string, std::string> matchTensors(const Manifest &manifest,
                                                std::span<const FileTensor> wanted,
                                                const TensorFiles &files,
                                                const LoadOptions &loadOptions);

} // namespace gptc
