// Adds LoRA's product to a weight as the weight is read.
#pragma once

#include "support/tensors/TensorFiles.h"

namespace gptc {

/// Makes the matrix `weight` of `merged` read as W + scale · B A, and hides A and B there. `parts`
/// holds all three. `transposed` says that W has a column for each output, as GPT-2's matrices do.
/// Throws `InputError` if A or B is missing or misshapen.
void mergeAdapter(TensorFiles &merged, const std::shared_ptr<const TensorFiles> &parts,
                  const std::string &weight, bool transposed, double scale);

} // namespace gptc
