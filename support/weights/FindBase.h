// Looks for a run's base model, and checks that it is unchanged.
#pragma once

#include "support/weights/Base.h"

namespace gptc {

struct FoundBase {
  std::filesystem::path path;
  TensorFiles given; ///< The tensors that the run takes from it, under the run's names.
};

/// Looks only at `named`, unless that is empty. Otherwise looks where the base was, at the same
/// place relative to the folder `run`, where the run's `model.from` now is, and last on the hub.
/// Reads every tensor. Throws `InputError` if the base is missing or changed.
FoundBase findBase(const Base &base, const std::filesystem::path &run,
                   const std::filesystem::path &named);

} // namespace gptc
