// Merges a PEFT adapter into its base, without a run.
#pragma once

#include "support/weights/SavedModel.h"

namespace gptc {

/// `model` has an `adapter`, and `config` describes the two together. Throws `InputError`.
TensorFiles mergeAdapterFolder(const SavedModel &model, const Config &config);

} // namespace gptc
