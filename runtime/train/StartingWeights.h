// What a new run loads: the weights of `model.from`, and over them the adapter of `lora.from`.
#pragma once

#include "runtime/train/TensorMatch.h"
#include "support/config/Config.h"
#include "support/config/ModelKeys.h"
#include "support/weights/Base.h"

namespace gptc {

/// Failures throw `InputError`.
struct StartingWeights {
  static StartingWeights of(const Manifest &manifest, const Config &config);

  /// Adds the tensors of the PEFT adapter in `folder`, which must fit the program.
  void addAdapter(const Manifest &manifest, const FamilyKeys &family,
                  const std::filesystem::path &folder);

  /// The record of the frozen tensors, and of which of them `files` gives unchanged. It has no
  /// place or fingerprint yet.
  Base describeBase(const Manifest &manifest, const Config &config) const;
  /// A frozen tensor that has more rows than the files give it, or nothing.
  std::string findFrozenGrown(const Manifest &manifest) const;

  std::optional<TensorFiles> files; ///< None for random weights.
  LoadOptions options = {};
  /// The tensors of `files` that the base model does not have under that name. Each maps to its
  /// name there, or to nothing if it is the adapter's.
  std::map<std::string, std::string> replaced = {};
};

} // namespace gptc
